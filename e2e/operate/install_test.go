package operate

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// It tests the last commit, not the working tree.
func TestLongInstalledBinaryRunsTheMainJob(t *testing.T) {
	SkipUnlessLong(t)
	const module = "github.com/tidehouse/tidehouse"
	output := func(cmd *exec.Cmd) string {
		text, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, text)
		}
		return strings.TrimSpace(string(text))
	}
	dir := t.TempDir()
	origin, commit := filepath.Join(dir, "origin.git"), output(exec.CommandContext(t.Context(), "git", "rev-parse", "HEAD"))
	output(exec.CommandContext(t.Context(), "git", "clone", "--bare", Checkout, origin))

	install := exec.CommandContext(t.Context(), "go", "install", module+"/cmd/tidehouse@"+commit)
	install.Dir = dir
	install.Env = append(os.Environ(), "GOBIN="+dir, "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+origin+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	output(install)
	installed, err := testcluster.NewLabWith(t.Context(), filepath.Join(dir, "tidehouse"))
	Check(t, err)
	t.Cleanup(func() { Check(t, installed.Close()) })
	Contains(t, "the binary's build", output(exec.CommandContext(t.Context(), "go", "version", "-m", installed.Binary)), commit[:12])
	mainJob(t, installed)
}
