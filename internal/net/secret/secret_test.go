package secret

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestASetFollowsItsFileAndNeverLosesAllItsValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, logged := filepath.Join(t.TempDir(), "secret"), &bytes.Buffer{}
		write := func(text string) {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write("hush-1")
		s, err := Load("S", "", path, slog.New(slog.NewTextHandler(logged, nil)))
		if err != nil {
			t.Fatal(err)
		}
		want := func(after string, values ...string) {
			t.Helper()
			if time.Sleep(FreshFor); !slices.Equal(s.Values(), values) || s.Has("") || !s.Has(values[len(values)-1]) {
				t.Errorf("after %q the values are %q, want %q", after, s.Values(), values)
			}
		}
		write("hush-1\r\n\n hush-2 \n")
		want("a second value", "hush-1", "hush-2")
		for _, bad := range []string{"", " \n", "hush-\x00", "hush-é", strings.Repeat("hush\n", maxValues+1), strings.Repeat("hush", maxBytes)} {
			write(bad)
			want(bad, "hush-1", "hush-2")
		}
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		want("the file is removed", "hush-1", "hush-2")
		write("hush-2\n")
		want("the first value is removed", "hush-2")
		if text := logged.String(); strings.Contains(text, "hush") || strings.Count(text, "keeping") != 7 {
			t.Errorf("the log should warn of each bad file once, without its text:\n%s", text)
		}
	})
}

func TestLoadRefusesWhatWouldLeaveAPortOpen(t *testing.T) {
	dir := t.TempDir()
	for want, given := range map[string][2]string{"not both": {"v", os.DevNull}, "is empty": {"", os.DevNull}, "no such file": {"", dir + "/absent"}} {
		if _, err := Load("S", given[0], given[1], slog.Default()); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "S_FILE") {
			t.Errorf("Load of %q: %v, want %q", given, err, want)
		}
	}
}
