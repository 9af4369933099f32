// Package cherr is errors as ClickHouse's clients know them: a numeric code, its name and a message.
package cherr

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	grpccodes "google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/storage/seal"
)

// Code is one of ClickHouse's error codes.
type Code int

// The codes that Tidehouse raises or acts on.
const (
	NumberOfArguments            Code = 42
	QueryNotAllowed              Code = 620
	NoSuchColumn                 Code = 10
	CannotReadAllData            Code = 33
	BadArguments                 Code = 36
	ChecksumMismatch             Code = 40
	UnknownFunction              Code = 46
	UnknownIdentifier            Code = 47
	NotImplemented               Code = 48
	TableExists                  Code = 57
	UnknownTable                 Code = 60
	SyntaxError                  Code = 62
	UnknownFormat                Code = 73
	UnknownDatabase              Code = 81
	DatabaseExists               Code = 82
	FileDoesNotExist             Code = 107
	UnknownSetting               Code = 115
	UnknownCompression           Code = 89
	UnknownPacket                Code = 99
	UnexpectedPacket             Code = 101
	IncorrectData                Code = 117
	TooLargeString               Code = 131
	SocketTimeout                Code = 209
	CannotDecompress             Code = 271
	LimitExceeded                Code = 290
	TimeoutExceeded              Code = 159
	ReadOnly                     Code = 164
	TooManyQueries               Code = 202
	NetworkError                 Code = 210
	DuplicateQueryID             Code = 216
	Aborted                      Code = 236
	MemoryLimitExceeded          Code = 241
	NoSuchDataPart               Code = 232
	TooManyParts                 Code = 252
	TooManyRows                  Code = 158
	TooManyBytes                 Code = 307
	TooManyRowsOrBytes           Code = 396
	Unfinished                   Code = 341
	NotEnoughSpace               Code = 243
	UnknownStatusOfInsert        Code = 319
	CannotGetCreateQuery         Code = 390
	QueryIsProhibited            Code = 392
	TooLargeToDrop               Code = 359
	QueryWasCancelled            Code = 394
	UnknownQueryParameter        Code = 456
	AccessDenied                 Code = 497
	S3Error                      Code = 499
	AuthenticationFailed         Code = 516
	TableNotEmpty                Code = 705
	BadDatabaseForTemporaryTable Code = 442
	NoSession                    Code = 113
	IncorrectQuery               Code = 80
	UnknownUser                  Code = 192
	TooDeep                      Code = 306
	SessionNotFound              Code = 372
	InvalidSessionTimeout        Code = 374
	ConstraintViolation          Code = 452
	AccountExists                Code = 493
	AccountIsFixed               Code = 495
	InvalidGrant                 Code = 509
	UnknownRole                  Code = 511
	RoleNotGranted               Code = 512
	ColumnInUse                  Code = 524
	FunctionExists               Code = 609
	HasDependents                Code = 630
	InvalidTransaction           Code = 649
	TooManyColumns               Code = 161
	NoFreeConnection             Code = 203
	TooManyMutations             Code = 692
	TooManyTables                Code = 724
	TooManyDatabases             Code = 725
	Unknown                      Code = 1002
)

var codes = map[Code]struct {
	name   string
	status int
}{
	NumberOfArguments:            {"NUMBER_OF_ARGUMENTS_DOESNT_MATCH", http.StatusInternalServerError},
	QueryNotAllowed:              {"QUERY_NOT_ALLOWED", http.StatusInternalServerError},
	NoSuchColumn:                 {"NOT_FOUND_COLUMN_IN_BLOCK", http.StatusInternalServerError},
	CannotReadAllData:            {"CANNOT_READ_ALL_DATA", http.StatusBadRequest},
	BadArguments:                 {"BAD_ARGUMENTS", http.StatusBadRequest},
	ChecksumMismatch:             {"CHECKSUM_DOESNT_MATCH", http.StatusInternalServerError},
	NotImplemented:               {"NOT_IMPLEMENTED", http.StatusNotImplemented},
	TableExists:                  {"TABLE_ALREADY_EXISTS", http.StatusInternalServerError},
	UnknownTable:                 {"UNKNOWN_TABLE", http.StatusNotFound},
	SyntaxError:                  {"SYNTAX_ERROR", http.StatusBadRequest},
	UnknownDatabase:              {"UNKNOWN_DATABASE", http.StatusNotFound},
	DatabaseExists:               {"DATABASE_ALREADY_EXISTS", http.StatusInternalServerError},
	UnknownCompression:           {"UNKNOWN_COMPRESSION_METHOD", http.StatusBadRequest},
	UnknownPacket:                {"UNKNOWN_PACKET_FROM_CLIENT", http.StatusBadRequest},
	UnexpectedPacket:             {"UNEXPECTED_PACKET_FROM_CLIENT", http.StatusBadRequest},
	IncorrectData:                {"INCORRECT_DATA", http.StatusBadRequest},
	TooLargeString:               {"TOO_LARGE_STRING_SIZE", http.StatusBadRequest},
	SocketTimeout:                {"SOCKET_TIMEOUT", http.StatusBadRequest},
	CannotDecompress:             {"CANNOT_DECOMPRESS", http.StatusBadRequest},
	LimitExceeded:                {"LIMIT_EXCEEDED", http.StatusBadRequest},
	TimeoutExceeded:              {"TIMEOUT_EXCEEDED", http.StatusRequestTimeout},
	ReadOnly:                     {"READONLY", http.StatusInternalServerError},
	NetworkError:                 {"NETWORK_ERROR", http.StatusServiceUnavailable},
	TooManyQueries:               {"TOO_MANY_SIMULTANEOUS_QUERIES", http.StatusInternalServerError},
	Aborted:                      {"ABORTED", http.StatusInternalServerError},
	NoSuchDataPart:               {"NO_SUCH_DATA_PART", http.StatusInternalServerError},
	TooManyRows:                  {"TOO_MANY_ROWS", http.StatusInternalServerError},
	TooManyBytes:                 {"TOO_MANY_BYTES", http.StatusInternalServerError},
	TooManyRowsOrBytes:           {"TOO_MANY_ROWS_OR_BYTES", http.StatusInternalServerError},
	TooManyParts:                 {"TOO_MANY_PARTS", http.StatusInternalServerError},
	Unfinished:                   {"UNFINISHED", http.StatusInternalServerError},
	MemoryLimitExceeded:          {"MEMORY_LIMIT_EXCEEDED", http.StatusInternalServerError},
	NotEnoughSpace:               {"NOT_ENOUGH_SPACE", http.StatusInternalServerError},
	UnknownStatusOfInsert:        {"UNKNOWN_STATUS_OF_INSERT", http.StatusInternalServerError},
	CannotGetCreateQuery:         {"CANNOT_GET_CREATE_TABLE_QUERY", http.StatusInternalServerError},
	QueryIsProhibited:            {"QUERY_IS_PROHIBITED", http.StatusInternalServerError},
	TooLargeToDrop:               {"TABLE_SIZE_EXCEEDS_MAX_DROP_SIZE_LIMIT", http.StatusInternalServerError},
	QueryWasCancelled:            {"QUERY_WAS_CANCELLED", http.StatusInternalServerError},
	UnknownQueryParameter:        {"UNKNOWN_QUERY_PARAMETER", http.StatusInternalServerError},
	AccessDenied:                 {"ACCESS_DENIED", http.StatusForbidden},
	S3Error:                      {"S3_ERROR", http.StatusInternalServerError},
	AuthenticationFailed:         {"AUTHENTICATION_FAILED", http.StatusForbidden},
	TableNotEmpty:                {"TABLE_NOT_EMPTY", http.StatusInternalServerError},
	BadDatabaseForTemporaryTable: {"BAD_DATABASE_FOR_TEMPORARY_TABLE", http.StatusInternalServerError},
	NoSession:                    {"THERE_IS_NO_SESSION", http.StatusInternalServerError},
	IncorrectQuery:               {"INCORRECT_QUERY", http.StatusInternalServerError},
	UnknownUser:                  {"UNKNOWN_USER", http.StatusForbidden},
	TooDeep:                      {"TOO_DEEP_RECURSION", http.StatusInternalServerError},
	SessionNotFound:              {"SESSION_NOT_FOUND", http.StatusInternalServerError},
	InvalidSessionTimeout:        {"INVALID_SESSION_TIMEOUT", http.StatusInternalServerError},
	ConstraintViolation:          {"SETTING_CONSTRAINT_VIOLATION", http.StatusInternalServerError},
	AccountExists:                {"ACCESS_ENTITY_ALREADY_EXISTS", http.StatusInternalServerError},
	AccountIsFixed:               {"ACCESS_STORAGE_READONLY", http.StatusInternalServerError},
	InvalidGrant:                 {"INVALID_GRANT", http.StatusInternalServerError},
	UnknownRole:                  {"UNKNOWN_ROLE", http.StatusNotFound},
	RoleNotGranted:               {"SET_NON_GRANTED_ROLE", http.StatusForbidden},
	ColumnInUse:                  {"ALTER_OF_COLUMN_IS_FORBIDDEN", http.StatusInternalServerError},
	FunctionExists:               {"FUNCTION_ALREADY_EXISTS", http.StatusInternalServerError},
	HasDependents:                {"HAVE_DEPENDENT_OBJECTS", http.StatusInternalServerError},
	InvalidTransaction:           {"INVALID_TRANSACTION", http.StatusInternalServerError},
	UnknownFunction:              {"UNKNOWN_FUNCTION", http.StatusNotFound},
	UnknownSetting:               {"UNKNOWN_SETTING", http.StatusNotFound},
	DuplicateQueryID:             {"QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING", http.StatusInternalServerError},
	TooManyColumns:               {"TOO_MANY_COLUMNS", http.StatusInternalServerError},
	NoFreeConnection:             {"NO_FREE_CONNECTION", http.StatusServiceUnavailable},
	TooManyMutations:             {"TOO_MANY_MUTATIONS", http.StatusInternalServerError},
	TooManyTables:                {"TOO_MANY_TABLES", http.StatusInternalServerError},
	TooManyDatabases:             {"TOO_MANY_DATABASES", http.StatusInternalServerError},
	Unknown:                      {"UNKNOWN_EXCEPTION", http.StatusInternalServerError},
}

// Error is an exception, Tidehouse's own or the engine's.
type Error struct {
	Code   Code
	Status int    // for HTTP
	Text   string // the whole message, from "Code: " on
	// Header is the engine's response header, if the error is the engine's.
	Header http.Header
}

func (e *Error) Error() string { return e.Text }

// New returns an error in ClickHouse's form. The message has no closing full stop.
func New(code Code, format string, args ...any) *Error {
	c := codes[code]
	return &Error{
		Code: code, Status: c.status,
		Text: fmt.Sprintf("Code: %d. DB::Exception: %s. (%s)", code, fmt.Sprintf(format, args...), c.name),
	}
}

// Unsupported returns the error for something that ClickHouse does and Tidehouse does not.
func Unsupported(format string, args ...any) *Error {
	return New(NotImplemented, "%s is not supported by Tidehouse yet", fmt.Sprintf(format, args...))
}

// From returns any error in ClickHouse's form.
func From(err error) *Error {
	var e *Error
	switch {
	case errors.As(err, &e):
		return e
	case errors.Is(err, context.Canceled):
		return New(QueryWasCancelled, "Query was cancelled")
	case errors.Is(err, seal.ErrCorrupt):
		return New(ChecksumMismatch, "%v", err)
	case status.Code(err) == grpccodes.ResourceExhausted:
		return New(LimitExceeded, "The statement involves more parts or definitions than a message within the cluster can hold: %s",
			status.Convert(err).Message())
	}
	return New(Unknown, "%v", err)
}

// Has reports whether err is an exception with one of these codes.
func Has(err error, wanted ...Code) bool {
	var e *Error
	if errors.As(err, &e) {
		for _, code := range wanted {
			if e.Code == code {
				return true
			}
		}
	}
	return false
}

// Parse returns the exception with this text, as the engine records one that happened in the background.
func Parse(text string) *Error {
	e := &Error{Code: Unknown, Status: http.StatusInternalServerError, Text: text, Header: http.Header{}}
	_, _ = fmt.Sscanf(text, "Code: %d.", &e.Code)
	return e
}
