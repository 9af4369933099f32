package scratch

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

func TestClientDataRemembersWhyItBrokeOff(t *testing.T) {
	for name, c := range map[string]struct {
		end  error
		want cherr.Code
	}{
		"it ends":                {io.EOF, 0},
		"it is cut short":        {io.ErrUnexpectedEOF, cherr.CannotReadAllData},
		"a layer below it ends":  {fmt.Errorf("read a frame: %w", io.EOF), cherr.CannotReadAllData},
		"it has an error's code": {cherr.New(cherr.TimeoutExceeded, "too slow"), cherr.TimeoutExceeded},
	} {
		data := &clientData{r: io.MultiReader(strings.NewReader("1\n"), iotest.ErrReader(c.end)), awaitResume: func() error { return nil }}
		_, _ = io.ReadAll(data)
		if got := data.failure.Get(); (got == nil) != (c.want == 0) || got != nil && !cherr.Has(got, c.want) {
			t.Errorf("%s: got %v, want code %d", name, got, c.want)
		}
	}
}

func TestClientsInsertIsPausedWhileItsBacklogIsLarge(t *testing.T) {
	in := &insertion{fromClient: true}
	for _, c := range []struct {
		backlog uint64
		paused  bool
	}{{pauseBytes - 1, false}, {pauseBytes, true}, {giveUpBytes - 1, true}, {0, false}} {
		if err := in.pace(t.Context(), c.backlog); err != nil || in.paused.Get() != c.paused {
			t.Errorf("at %d bytes: got paused %v and %v, want %v", c.backlog, in.paused.Get(), err, c.paused)
		}
	}
	if err := in.pace(t.Context(), giveUpBytes); !cherr.Has(err, cherr.NotEnoughSpace) {
		t.Errorf("at the limit: got %v, want the insert to fail", err)
	}
}
