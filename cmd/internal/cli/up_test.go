package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/cmd/internal/local/supervise"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// boardEnv names a folder where the stand-ins for metad and computed meet. It makes the test binary a tidehouse.
const boardEnv = "CLI_TEST_BOARD"

func TestMain(m *testing.M) {
	if os.Getenv(boardEnv) == "" {
		os.Exit(m.Run())
	}
	supervise.FollowParent()
	daemons := []*cobra.Command{standIn("metad", standInMetad), standIn("computed", standInComputed)}
	os.Exit(App{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Daemons: daemons}.Run(os.Args[1:]))
}

// standIn returns a daemon that takes any arguments, and passes them to run.
func standIn(name string, run func(context.Context, []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: name, DisableFlagParsing: true}
	cmdline.Service(cmd, func(ctx context.Context) error { return run(ctx, os.Args[2:]) })
	cmd.Args = cobra.ArbitraryArgs
	return cmd
}

func flagValue(args []string, name string) string { return args[slices.Index(args, name)+1] }

func members(board string) (nodes []*adminv1.Node) {
	paths, _ := filepath.Glob(filepath.Join(board, "node-*"))
	for _, path := range paths {
		data, _ := os.ReadFile(path)
		if n := new(adminv1.Node); len(data) > 0 && proto.Unmarshal(data, n) == nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

type boardAdmin struct {
	adminv1.UnimplementedAdminServiceServer
}

func (boardAdmin) Watch(_ *adminv1.WatchRequest, stream adminv1.AdminService_WatchServer) error {
	for ; ; time.Sleep(10 * time.Millisecond) {
		if err := stream.Send(&adminv1.WatchResponse{Status: &adminv1.ClusterStatus{Nodes: members(os.Getenv(boardEnv))}}); err != nil {
			return err
		}
	}
}

func standInMetad(ctx context.Context, args []string) error {
	if slices.Contains(args, "--restore") {
		return errors.New("there is nothing to restore")
	}
	l, err := net.Listen("tcp", flagValue(args, "--listen"))
	if err != nil {
		return err
	}
	server := rpc.NewServer(secret.Set{})
	adminv1.RegisterAdminServiceServer(server, boardAdmin{})
	context.AfterFunc(ctx, func() {
		fmt.Println("stopping with", len(members(os.Getenv(boardEnv))), "nodes left")
		server.Stop()
	})
	return server.Serve(l)
}

// standInComputed answers every statement with its id.
func standInComputed(ctx context.Context, args []string) error {
	id := flagValue(args, "--id")
	l, err := net.Listen("tcp", flagValue(args, "--http"))
	if err != nil {
		return err
	}
	go func() {
		_ = http.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, id) }))
	}()
	data, _ := proto.Marshal(&adminv1.Node{Id: id, Pid: int32(os.Getpid()), Http: l.Addr().String(), State: adminv1.NodeState_NODE_STATE_READY})
	path := filepath.Join(os.Getenv(boardEnv), id)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	<-ctx.Done()
	return os.Remove(path)
}

type upProcess struct {
	*exec.Cmd
	t      *testing.T
	output *bufio.Scanner
}

func startUp(t *testing.T, dir string, flags ...string) upProcess {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	args := []string{"up", "--dir", dir, "--engine", os.Args[0], "--http", "127.0.0.1:0", "--native", "127.0.0.1:0", "--admin", "127.0.0.1:0"}
	cmd := exec.CommandContext(ctx, os.Args[0], append(args, flags...)...)
	cmd.Env = []string{boardEnv + "=" + dir}
	output, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait()
	})
	return upProcess{cmd, t, bufio.NewScanner(output)}
}

// await returns what follows text on the next line that holds it.
func (p upProcess) await(text string) string {
	p.t.Helper()
	var seen []string
	for p.output.Scan() {
		if _, rest, ok := strings.Cut(p.output.Text(), text); ok {
			return rest
		}
		seen = append(seen, p.output.Text())
	}
	p.t.Fatalf("up never said %q, only %q", text, seen)
	return ""
}

func (p upProcess) wantExit(status int) {
	p.t.Helper()
	for p.output.Scan() {
		p.t.Log(p.output.Text())
	}
	if err := p.Wait(); p.ProcessState.ExitCode() != status {
		p.t.Errorf("up ended with %v, want status %d", err, status)
	}
}

func TestUpHealsSurvivesAKillAndStopsInOrder(t *testing.T) {
	dir := t.TempDir()
	first := startUp(t, dir)
	addr := first.await("SQL (HTTP)    http://")
	resp, err := http.Get("http://" + addr + "/ping")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if got, _ := io.ReadAll(resp.Body); string(got) != "Ok.\n" {
		t.Errorf("/ping answered %q", got)
	}

	second := startUp(t, dir)
	second.await("another `tidehouse up`")
	second.wantExit(1)

	for _, n := range members(dir) {
		if err := syscall.Kill(int(n.GetPid()), syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		first.await(n.GetId() + " died: signal: killed; restarting")
	}
	if status := (App{Out: io.Discard, Err: t.Output()}).Run([]string{"sql", "--http", addr, "SELECT 1"}); status != 0 {
		t.Error("a query failed while nodes restarted")
	}

	// A surviving etcd would hold its folder and keep the next one from starting.
	_ = first.Process.Kill()
	first.wantExit(-1)
	third := startUp(t, dir)
	third.await("Tidehouse is ready")
	_ = third.Process.Signal(os.Interrupt)
	third.wantExit(0)
	if got, _ := os.ReadFile(filepath.Join(dir, "logs", "metad.log")); string(got) != "stopping with 0 nodes left\n" {
		t.Errorf("metad logged %q", got)
	}
}

func TestUpShowsWhyAChildCouldNotStart(t *testing.T) {
	up := startUp(t, t.TempDir(), "--restore")
	up.await("metad could not start: there is nothing to restore")
	up.wantExit(1)
}
