package harness

// ClickHouse's error codes.
const (
	CodeCannotParseInput      = 27
	CodeBadArguments          = 36
	CodeNotImplemented        = 48
	CodeUnknownTable          = 60
	CodeNoSession             = 113
	CodeIncorrectData         = 117
	CodeTimeout               = 159
	CodeReadOnly              = 164
	CodeTooManyQueries        = 202
	CodeNetworkError          = 210
	CodeAborted               = 236
	CodeMemoryLimit           = 241
	CodeNotEnoughSpace        = 243
	CodeTooManyParts          = 252
	CodeUnknownStatus         = 319
	CodeUnfinished            = 341
	CodeCancelled             = 394
	CodeThrowIf               = 395
	CodeTooManyBytes          = 396
	CodeNotInMaterializedView = 397
	CodeConstraint            = 452
	CodeUnknownParameter      = 456
	CodeAccessDenied          = 497
	CodeS3Error               = 499
	CodeAuthentication        = 516
	CodeColumnInUse           = 524
	CodeHasDependent          = 630
	CodeInvalidTransaction    = 649
)
