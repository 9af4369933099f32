package load

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
)

// insert sends a batch, and reports whether all of it was handed over. If not, the request has broken off, and
// the server commits nothing.
func (s *store) insert(ctx context.Context, into string, i int, numbered bool) (sent bool, err error) {
	batch, first := s.batches[i], uint64(i)*batchSpan
	if f := batch[0].parquet; f != nil {
		order := ""
		if numbered {
			order = fmt.Sprintf("%d + rowNumberInAllBlocks()", first)
		}
		statement := f.statement(into, s.columns, batch[0].targets, order)
		sent, err = s.stream(ctx, s.client.With("max_threads", "1"), statement, func(w io.Writer) error {
			return f.write(ctx, w, batch[0].piece, s.done)
		})
		if errors.As(err, new(*sqlclient.Error)) {
			err = fmt.Errorf("%s: %w", f.name, err)
		}
		return sent, err
	}
	e, names := newEncoder(s.columns), nameList(s.filled(batch...))
	e.numbered, e.next = numbered, first
	if numbered {
		names += ", " + orderColumn
	}
	sent, err = s.stream(ctx, s.client, "INSERT INTO "+into+" ("+names+") FORMAT JSONEachRow", func(w io.Writer) error {
		for _, source := range batch {
			if err := e.write(ctx, w, source, s.done); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.As(err, new(*sqlclient.Error)) {
		err = locate(ctx, batch, s.columns, err)
	}
	return sent, err
}

func (s *store) stream(ctx context.Context, client sqlclient.Client, statement string, write func(io.Writer) error) (sent bool, err error) {
	body, pipe := io.Pipe()
	written := make(chan error, 1)
	go func() {
		w := bufio.NewWriterSize(pipe, 256<<10)
		err := write(w)
		if err == nil {
			err = w.Flush()
		}
		written <- err
		if err != nil {
			err = io.ErrUnexpectedEOF // Whatever it wraps, it must not pass for the end of the data.
		}
		pipe.CloseWithError(err)
	}()
	err = client.Run(ctx, statement, body, io.Discard)
	body.Close()
	switch failure := <-written; {
	case failure == nil:
		return true, err
	case errors.Is(failure, io.ErrClosedPipe) && err != nil:
		return false, err
	default:
		return err == nil, failure
	}
}
