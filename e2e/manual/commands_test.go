package manual

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/lake"
	"github.com/tidehouse/tidehouse/internal/testutil/laketest"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestCommandsRun(t *testing.T) {
	if os.Getenv("TIDEHOUSE_MANUAL") != "1" {
		t.Skip("`make test-manual` runs this")
	}
	raiseOwnNetwork(t)
	lab, err := testcluster.NewLab(t.Context())
	check(t, err)
	t.Cleanup(func() { check(t, lab.Close()) })
	world := surroundings(t, lab)

	var passed, marked int
	for _, p := range pages(t) {
		var blocks []block
		for _, b := range p.blocks {
			if b.runs() {
				blocks = append(blocks, b)
			} else if b.excuse != "" {
				marked++
				t.Logf("not run: %s:%d: %s", p.path, b.line, b.excuse)
			}
		}
		if len(blocks) > 0 {
			t.Run(p.name, func(t *testing.T) {
				runPage(t, lab, world, p.name, blocks)
				passed += len(blocks)
			})
		}
	}
	t.Logf("%d blocks passed, and %d are marked as not run", passed, marked)
}

// raiseOwnNetwork refuses a network that anything else could be using: in a new one, not even loopback is up.
func raiseOwnNetwork(t *testing.T) {
	interfaces, err := net.Interfaces()
	check(t, err)
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			t.Fatalf("%s is up, so the commands could reach a real cluster: use `make test-manual`", i.Name)
		}
	}
	if output, err := exec.CommandContext(t.Context(), "ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
		t.Fatalf("ip: %v: %s", err, output)
	}
}

// surroundings starts what a reader is taken to have already, and returns the variables that tell the scripts where it is.
func surroundings(t *testing.T, lab *testcluster.Lab) []string {
	server, err := lab.S3(t.Context())
	check(t, err)
	s3 := server.NewStorage()
	access := lake.Access{Endpoint: "http://" + s3.Addr, Region: "us-east-1", AccessKey: s3.AccessKey, SecretKey: s3.SecretKey}
	catalog := laketest.Start(t, access, "s3://"+s3.Bucket+"/"+s3.Prefix).Config
	stock, err := lab.Plain(t.Context(), "")
	check(t, err)
	t.Cleanup(stock.Stop)
	checkout, err := filepath.Abs(root)
	check(t, err)
	goCache, err := exec.CommandContext(t.Context(), "go", "env", "GOCACHE").Output()
	check(t, err)
	return []string{
		"BINARY=" + lab.Binary, "CHECKOUT=" + checkout, "GOCACHE=" + strings.TrimSpace(string(goCache)),
		"S3_URL=" + s3.URL(), "S3_KEY=" + s3.AccessKey, "S3_SECRET=" + s3.SecretKey,
		"CATALOG_URL=" + catalog.URL, "CATALOG_CREDENTIAL=" + catalog.Credential,
		"STOCK_HTTP=" + stock.Addr, "STOCK_NATIVE=" + stock.Native,
	}
}

func runPage(t *testing.T, lab *testcluster.Lab, world []string, name string, blocks []block) {
	home := t.TempDir()
	folder := filepath.Join(home, "blocks")
	check(t, os.Mkdir(folder, 0o700))
	for _, b := range blocks {
		check(t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%04d.%s", b.line, b.language)), []byte(b.text), 0o600))
	}
	shell, err := lab.StartProgram("bash", append([]string{"HOME=" + home}, world...), "-c", `. "$CHECKOUT/e2e/manual/testdata/lib.sh"; page "$0"`, name)
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	select {
	case <-shell.Exited():
		err = shell.Wait(ctx)
	case <-ctx.Done():
		shell.Kill()
		err = ctx.Err()
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, shell.Output())
	}
	if left, err := os.ReadDir(folder); err != nil || len(left) > 0 {
		t.Fatalf("the script ended before the blocks %v: %v\n%s", left, err, shell.Output())
	}
}
