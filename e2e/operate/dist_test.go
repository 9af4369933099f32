package operate

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestArchivesAreSoundAndThisMachinesRuns(t *testing.T) {
	dist := os.Getenv("TIDEHOUSE_DIST")
	if dist == "" {
		t.Skip("`make test-dist` runs this")
	}
	archives, err := filepath.Glob(filepath.Join(dist, "*.tar.gz"))
	Check(t, err)
	var binary, version string
	for _, archive := range archives {
		sum := fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(readText(t, archive))), filepath.Base(archive))
		Contains(t, "SHA256SUMS", readText(t, filepath.Join(dist, "SHA256SUMS")), sum)

		parent, name := t.TempDir(), strings.TrimSuffix(filepath.Base(archive), ".tar.gz")
		if output, err := exec.CommandContext(t.Context(), "tar", "-C", parent, "-xzf", archive).CombinedOutput(); err != nil {
			t.Fatalf("unpack %s: %v\n%s", archive, err, output)
		}
		for file, text := range map[string]string{
			"LICENSE": "Apache License", "THIRD_PARTY_LICENSES": "go.etcd.io/etcd", "README.md": "# Tidehouse",
			"docs/deploying.md": "# Deploying", "deploy/monitoring/alerts.yml": "TidehouseNoLeader",
		} {
			Contains(t, name+"/"+file, readText(t, filepath.Join(parent, name, file)), text)
		}
		program := filepath.Join(parent, name, "tidehouse")
		platform := platformOf(t, program)
		rest, named := strings.CutSuffix(name, "-"+platform)
		if !named {
			t.Errorf("%s holds a program for %s", name, platform)
		}
		if platform == runtime.GOOS+"-"+runtime.GOARCH {
			binary, version = program, strings.TrimPrefix(rest, "tidehouse-")
		}
	}
	if binary == "" {
		t.Fatalf("none of %q is for this machine", archives)
	}

	unpacked, err := testcluster.NewLabWith(t.Context(), binary)
	Check(t, err)
	t.Cleanup(func() { Check(t, unpacked.Close()) })
	output, err := unpacked.Run(t.Context(), nil, "--version")
	Check(t, err)
	Contains(t, "--version", output, "tidehouse "+version+" (")
	mainJob(t, unpacked)
}

func platformOf(t *testing.T, program string) string {
	info, err := buildinfo.ReadFile(program)
	Check(t, err)
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	return settings["GOOS"] + "-" + settings["GOARCH"]
}
