package cherr

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// engineStatuses has the codes for which the engine's HTTP interface gives another status than 500.
var engineStatuses = map[int][]Code{
	http.StatusBadRequest: {
		6, 8, 15, 25, 26, 27, 36, 37, 38, 41, 44, 53, 62, 72, 117, 123, 167, 168, 223, 321, 376, 427, 441, 675, 676,
	},
	http.StatusUnauthorized:          {194},
	http.StatusForbidden:             {192, 193, 512, 516},
	http.StatusNotFound:              {46, 47, 50, 56, 60, 63, 73, 78, 81, 115, 152, 336, 511},
	http.StatusRequestTimeout:        {159},
	http.StatusLengthRequired:        {381},
	http.StatusRequestEntityTooLarge: {229},
	http.StatusUnsupportedMediaType:  {779},
	http.StatusNotImplemented:        {48},
	http.StatusServiceUnavailable:    {76, 209, 439},
}

// OfEngine returns an exception that the engine sent over the native protocol, in the form that it has over HTTP.
func OfEngine(code Code, message, codeName string) *Error {
	e := &Error{
		Code: code, Status: http.StatusInternalServerError, Header: http.Header{},
		Text: fmt.Sprintf("Code: %d. DB::Exception: %s. (%s)", code, strings.TrimSuffix(message, "."), codeName),
	}
	for status, codes := range engineStatuses {
		if slices.Contains(codes, code) {
			e.Status = status
		}
	}
	return e
}
