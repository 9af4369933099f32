package command

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
)

var errLost = errors.New("a node was lost")

func breaksAfter(text string) io.Reader {
	return io.MultiReader(strings.NewReader(text), iotest.ErrReader(errLost))
}

func TestARunThatFailsBeforeItsFirstRowLeavesTheReplyToTheNext(t *testing.T) {
	const progress, columns, row = `{"progress":{}}` + "\n", `{"meta":[]}` + "\n", `{"row":{"n":1}}` + "\n"
	for format, c := range map[string]struct{ first, second, want string }{
		"TSV":                     {"", "1\n", "1\n"},
		"JSONEachRowWithProgress": {progress + columns, columns + row, progress + columns + row},
	} {
		var replies []string
		out := NewOutput(func(_ http.Header, body io.Reader) error {
			text, err := io.ReadAll(body)
			replies = append(replies, string(text))
			return err
		})
		header := http.Header{}
		header.Set("X-ClickHouse-Format", format)
		if err := out.Send(header, breaksAfter(c.first), true); !errors.Is(err, errLost) || errors.As(err, &exec.Delivered{}) {
			t.Errorf("%s: the first run gave %v, want an error that allows another", format, err)
		}
		if out.Begun() != (c.first != "") {
			t.Errorf("%s: Begun is %t", format, out.Begun())
		}
		if err := out.Finish(out.Send(header, strings.NewReader(c.second), true)); err != nil || len(replies) != 1 || replies[0] != c.want {
			t.Errorf("%s: got %q, %v; want one reply of %q", format, replies, err, c.want)
		}
	}
}

func TestARunThatFailsAfterARowIsNotRepeated(t *testing.T) {
	out := NewOutput(func(_ http.Header, body io.Reader) error {
		_, err := io.ReadAll(body)
		return err
	})
	if err := out.Finish(out.Send(http.Header{}, breaksAfter("1\n"), true)); !errors.As(err, &exec.Delivered{}) {
		t.Errorf("got %v, want it marked as delivered", err)
	}
}
