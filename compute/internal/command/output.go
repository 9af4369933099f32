package command

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// Output is the one HTTP reply to a query that may be run several times. A run that fails before its first row
// leaves the reply ready for the next.
//
// Most formats send nothing until they have rows. The likes of JSONEachRowWithProgress first send lines of progress, which
// the client must see as they come. So the reply begins with them, and a later run continues it.
type Output struct {
	reply func(http.Header, io.Reader) error
	// body is set once the reply has begun with lines of progress. replied then gets the outcome of reply.
	body    *io.PipeWriter
	replied chan error
	// inFormat says that the latest run wrote its exception as a line, as http_write_exception_in_output_format asks.
	inFormat bool
}

// NewOutput returns an Output that calls reply once at most. The body that reply gets may break off. The caller must Finish it.
func NewOutput(reply func(http.Header, io.Reader) error) *Output { return &Output{reply: reply} }

// Begun reports whether a run that failed has left the reply open, with a header that names the version which it read.
func (o *Output) Begun() bool { return o.body != nil }

// The lines that the formats with progress may write before a row start so.
const (
	progressLine  = `{"progress":`
	metaLine      = `{"meta":`
	exceptionLine = `{"exception":`
)

// Send passes on the result of one run. Its error is exec.Delivered unless the query may be run again.
func (o *Output) Send(header http.Header, result io.Reader, spread bool) error {
	o.inFormat = false
	withProgress := strings.HasSuffix(header.Get("X-ClickHouse-Format"), "WithProgress") && header.Get("Content-Encoding") == ""
	if spread {
		buffered := bufio.NewReader(result)
		result = buffered
		if _, err := buffered.Peek(1); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if withProgress {
			o.begin(header)
			if err := o.sendUntilRow(buffered); err != nil {
				return err
			}
		}
	}
	var err error
	if o.body == nil {
		err = o.reply(header, result)
	} else {
		_, err = io.Copy(o.body, result)
	}
	return delivered(err)
}

func delivered(err error) error {
	if err == nil {
		return nil
	}
	return exec.Delivered{Err: err}
}

// begin starts the reply, unless an earlier run has.
func (o *Output) begin(header http.Header) {
	if o.body != nil {
		return
	}
	from, to := io.Pipe()
	o.body, o.replied = to, make(chan error, 1)
	go func() {
		err := o.reply(header, from)
		from.CloseWithError(err)
		o.replied <- err
	}()
}

// sendUntilRow passes on lines of progress. The line with the columns waits for what follows it, so that it is sent only once.
func (o *Output) sendUntilRow(result *bufio.Reader) error {
	var meta []byte
	for {
		start, err := result.Peek(len(progressLine))
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		isMeta, isException := bytes.HasPrefix(start, []byte(metaLine)), len(start) > 0 && strings.HasPrefix(exceptionLine, string(start))
		if !isMeta && !isException && string(start) != progressLine {
			_, err := o.body.Write(meta)
			return delivered(err)
		}
		line, err := result.ReadBytes('\n')
		switch {
		case isException:
			o.inFormat = true
			return exceptionIn(line)
		case err != nil:
			return err
		case isMeta:
			meta = line
		default:
			if _, err := o.body.Write(line); err != nil {
				return delivered(err)
			}
		}
	}
}

// exceptionIn reads the engine's exception from its line.
func exceptionIn(line []byte) error {
	var object struct{ Exception string }
	if err := json.Unmarshal(line, &object); err != nil {
		return fmt.Errorf("read the engine's exception: %w", err)
	}
	return cherr.Parse(object.Exception)
}

// Finish ends the reply after the last run, which gave err.
func (o *Output) Finish(err error) error {
	if o.body == nil {
		return err
	}
	if err != nil && o.inFormat {
		line, _ := json.Marshal(map[string]string{"exception": cherr.From(err).Text}) // Strings cannot fail.
		_, _ = o.body.Write(append(line, '\n'))                                       // If this fails, so has reply.
		err = nil
	}
	o.body.CloseWithError(err)
	return delivered(cmp.Or(err, <-o.replied))
}
