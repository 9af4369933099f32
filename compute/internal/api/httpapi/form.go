package httpapi

import (
	"errors"
	"io"
	"mime/multipart"
	"net/url"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

const (
	// maxFormBytes bounds a multipart form, and maxPartHeader what stands before each of its parts.
	maxFormBytes, maxPartHeader = 64 << 20, 16 << 10
	// fieldCopies is how often a field is in memory: as it came, and escaped in the engine's URL.
	fieldCopies = 4
)

// readForm adds a form's fields to params, where they are checked like any others, and keeps its files as external tables.
func readForm(body io.Reader, boundary string, params url.Values, req *door.Request) error {
	files, fields := req.Account.NewBuffer(), req.Account.NewBuffer()
	defer fields.Close()
	toFiles, toFields := multipart.NewWriter(files), multipart.NewWriter(fields)
	err := splitForm(io.LimitReader(body, maxFormBytes), boundary, toFiles, toFields)
	if err == nil && files.Len() > 0 {
		req.External, err = files, toFiles.Close()
		req.Header.Set("Content-Type", toFiles.FormDataContentType())
	}
	if err == nil && fields.Len() > 0 {
		err = addFields(req.Account, fields, toFields, params)
	}
	if _, refused := errors.AsType[*cherr.Error](err); err == nil || refused {
		return err
	}
	return cherr.New(cherr.BadArguments, "Cannot read the form, which may have up to %d bytes: %v", maxFormBytes, err)
}

// splitForm copies each part of a form to one of two others.
func splitForm(body io.Reader, boundary string, files, fields *multipart.Writer) error {
	source := &io.LimitedReader{R: body}
	form := multipart.NewReader(source, boundary)
	for {
		source.N = maxPartHeader
		part, err := form.NextRawPart()
		if err == io.EOF && source.N > 0 { //nolint:errorlint // An error that wraps EOF is a form that ended early.
			return nil
		}
		if err != nil {
			return err
		}
		source.N = maxFormBytes
		var to io.Writer
		if part.FileName() != "" {
			to, err = files.CreateFormFile(part.FormName(), "data")
		} else {
			to, err = fields.CreateFormField(part.FormName())
		}
		if err != nil {
			return err
		}
		if _, err := io.Copy(to, part); err != nil {
			return err
		}
	}
}

// addFields ends the form that was written to a buffer, and reads it into params once there is memory for that.
func addFields(account *admission.Account, fields *admission.Buffer, written *multipart.Writer, params url.Values) error {
	if err := written.Close(); err != nil {
		return err
	}
	account.Release(admission.Decoding) // The body's decoder has done its work.
	if err := account.Reserve(admission.Decoding, fieldCopies*fields.Len()); err != nil {
		return err
	}
	for form := multipart.NewReader(fields.From(0), written.Boundary()); ; {
		part, err := form.NextRawPart()
		if err == io.EOF { // An error that wraps EOF is a form that ended early.
			return nil
		}
		if err != nil {
			return err
		}
		var value strings.Builder
		if _, err := io.Copy(&value, part); err != nil {
			return err
		}
		params.Add(part.FormName(), value.String())
	}
}
