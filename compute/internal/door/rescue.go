package door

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

// resultStream is the one HTTP reply to a query that may be run several times. A run that fails before its first row
// leaves the reply ready for the next.
//
// Most formats send nothing until they have rows. The likes of JSONEachRowWithProgress first send lines of progress, which
// the client must see as they come. So the reply begins with them, and a later run continues it.
type resultStream struct {
	reply func(http.Header, io.Reader) error
	// body is set once the reply has begun with lines of progress. replied then gets the outcome of reply.
	body    *io.PipeWriter
	replied chan error
	// inFormat says that the latest run wrote its exception as a line, as http_write_exception_in_output_format asks.
	inFormat bool
}

// The lines that the formats with progress may write before a row start so.
const (
	progressLine  = `{"progress":`
	metaLine      = `{"meta":`
	exceptionLine = `{"exception":`
)

// send passes on the result of one run. Its error is exec.Delivered unless the query may be run again.
func (s *resultStream) send(header http.Header, result io.Reader, spread bool) error {
	s.inFormat = false
	withProgress := strings.HasSuffix(header.Get("X-ClickHouse-Format"), "WithProgress") && header.Get("Content-Encoding") == ""
	if spread {
		buffered := bufio.NewReader(result)
		result = buffered
		if _, err := buffered.Peek(1); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if withProgress {
			s.begin(header)
			if err := s.sendUntilRow(buffered); err != nil {
				return err
			}
		}
	}
	var err error
	if s.body == nil {
		err = s.reply(header, result)
	} else {
		_, err = io.Copy(s.body, result)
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
func (s *resultStream) begin(header http.Header) {
	if s.body != nil {
		return
	}
	from, to := io.Pipe()
	s.body, s.replied = to, make(chan error, 1)
	go func() {
		err := s.reply(header, from)
		from.CloseWithError(err)
		s.replied <- err
	}()
}

// sendUntilRow passes on lines of progress. The line with the columns waits for what follows it, so that it is sent only once.
func (s *resultStream) sendUntilRow(result *bufio.Reader) error {
	var meta []byte
	for {
		start, err := result.Peek(len(progressLine))
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		isMeta, isException := bytes.HasPrefix(start, []byte(metaLine)), len(start) > 0 && strings.HasPrefix(exceptionLine, string(start))
		if !isMeta && !isException && string(start) != progressLine {
			_, err := s.body.Write(meta)
			return delivered(err)
		}
		line, err := result.ReadBytes('\n')
		switch {
		case isException:
			s.inFormat = true
			return exceptionIn(line)
		case err != nil:
			return err
		case isMeta:
			meta = line
		default:
			if _, err := s.body.Write(line); err != nil {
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

// finish ends the reply after the last run, which gave err.
func (s *resultStream) finish(err error) error {
	if s.body == nil {
		return err
	}
	if err != nil && s.inFormat {
		line, _ := json.Marshal(map[string]string{"exception": cherr.From(err).Text}) // Strings cannot fail.
		_, _ = s.body.Write(append(line, '\n'))                                       // If this fails, so has reply.
		err = nil
	}
	s.body.CloseWithError(err)
	return delivered(cmp.Or(err, <-s.replied))
}
