package nativeapi

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// maxEngineText bounds a string of the engine's, which may quote a whole query several times.
const maxEngineText = 256 << 20

// engineAddress is how an engine says which other engine an exception came from.
var engineAddress = regexp.MustCompile(`DB::Exception: Received from \S+\. `)

// exception reads the body of the engine's Exception packet, and leaves its stack trace out.
func (r *reader) exception() *cherr.Error {
	code := int32(r.fixed(4))
	r.skipStrings(1)
	message := engineAddress.ReplaceAllString(r.text(maxEngineText, "The engine's exception"), "")
	r.skipStrings(1)
	r.skip(1)
	// The header marks it as the engine's, whose names the door takes out.
	return &cherr.Error{Code: cherr.Code(code), Status: http.StatusInternalServerError, Text: fmt.Sprintf("Code: %d. %s", code, message), Header: http.Header{}}
}

func exceptionPacket(e *cherr.Error) []byte {
	var b proto.Buffer
	b.PutUVarInt(serverException)
	(&proto.Exception{
		Code: proto.Error(e.Code), Name: "DB::Exception", Message: strings.TrimPrefix(e.Text, fmt.Sprintf("Code: %d. ", e.Code)),
	}).EncodeAware(&b, 0)
	return b.Buf
}

// describe says what went wrong with a connection, without its addresses.
func describe(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return err.Error()
}
