package clients

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

// interpreterWith returns the first program of this name on PATH, or in /usr/bin, for which probe succeeds.
func interpreterWith(t *testing.T, driver, name string, probe ...string) string {
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/bin") {
		if path := filepath.Join(dir, name); filepath.IsAbs(path) && exec.CommandContext(t.Context(), path, probe...).Run() == nil {
			return path
		}
	}
	if os.Getenv("CI") != "true" {
		t.Skipf("no %s has %s; .ci/run installs it", name, driver)
	}
	t.Fatalf("no %s has %s", name, driver)
	return ""
}

func TestOtherDriversWork(t *testing.T) {
	t.Parallel()
	python := func(module string) []string {
		return []string{"-c", "import importlib.util as u; exit(not u.find_spec('" + module + "'))"}
	}
	for _, driver := range []struct {
		name, interpreter, script string
		probe                     []string
		native                    bool
		more                      string
	}{
		{
			name: "clickhouse-driver", interpreter: "python3", script: "native.py", probe: python("clickhouse_driver"), native: true,
			more: "totals and extremes [(0, 1), (1, 2), (0, 3), (0, 1), (1, 2)]\nprogress [(499500,)] 1000\n",
		},
		{name: "clickhouse-connect", interpreter: "python3", script: "connect.py", probe: python("clickhouse_connect")},
		{name: "@clickhouse/client", interpreter: "node", script: "client.cjs", probe: []string{"-e", "require.resolve('@clickhouse/client')"}},
	} {
		t.Run(driver.name, func(t *testing.T) {
			t.Parallel()
			interpreter := interpreterWith(t, driver.name, driver.interpreter, driver.probe...)
			c := SpreadCluster(t)
			e, addr := InNewDatabase(t, c.Endpoint), c.Addr
			if driver.native {
				addr = c.Native
			}
			host, port, err := net.SplitHostPort(addr)
			Check(t, err)
			script := filepath.Join("testdata", "drivers", driver.script)
			_, err = os.Stat(script) // So that go test does not reuse a result after the script has changed.
			Check(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), StatementTimeout)
			defer cancel()
			var complaints strings.Builder
			cmd := exec.CommandContext(ctx, interpreter, script, host, port, e.Database)
			cmd.Env, cmd.Stderr = append(os.Environ(), "no_proxy="+host, "NO_PROXY="+host), &complaints
			output, err := cmd.Output()
			if err != nil {
				t.Fatalf("%v\n%s%s", err, output, &complaints)
			}
			Equal(t, "the output", string(output), "2024-02-29 00:16:39 a,999 249.75\ncode 60\n"+driver.more)
			WantResult(t, e, "SELECT count(), sum(id), uniqExact(kind), sum(price), max(at) FROM t", "1000\t499500\t4\t62500\t2024-02-29 00:16:39")
		})
	}
}
