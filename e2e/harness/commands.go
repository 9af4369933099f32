package harness

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// BackupResult is what `tidehouse backup --json` prints.
type BackupResult struct {
	ID                     string
	Version, Tables, Packs int
	CopiedPacks            int `json:"copied_packs"`
}

// RestoreResult is what `tidehouse restore --json` prints.
type RestoreResult struct {
	Backup string
	Tables int
}

// RunAdmin runs an admin command.
func RunAdmin(t testing.TB, admin testcluster.Admin, env []string, args ...string) (string, error) {
	return Lab.Run(t.Context(), env, append(args, "--admin", admin.Addr)...)
}

// RunAdminJSON runs an admin command that must succeed, and decodes its result.
func RunAdminJSON[T any](t testing.TB, admin testcluster.Admin, env []string, args ...string) (result T) {
	t.Helper()
	output, err := RunAdmin(t, admin, env, append(args, "--json")...)
	if err != nil || json.Unmarshal([]byte(output), &result) != nil {
		t.Fatalf("%q: %v\n%s", args, err, output)
	}
	return result
}

// FsckResult is what `tidehouse fsck --json` prints.
type FsckResult struct {
	OK                             bool
	Parts, Packs, Pending, Foreign int
}

// CleanFsck checks that `tidehouse fsck` finds no fault.
func CleanFsck(t testing.TB, admin testcluster.Admin) FsckResult {
	t.Helper()
	result := RunAdminJSON[FsckResult](t, admin, nil, "fsck")
	Equal(t, "fsck's verdict", result.OK, true)
	return result
}

// RunTransfer runs `tidehouse import` or `tidehouse export` for a table, and returns its output.
func RunTransfer(t testing.TB, e testcluster.Endpoint, command, table string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 4*StatementTimeout)
	defer cancel()
	args = append([]string{command, "--http", e.Addr, "--database", e.Database, "--table", table}, args...)
	return Lab.Run(ctx, []string{"TMPDIR=" + t.TempDir()}, args...)
}

// MustTransfer is RunTransfer for a command that must succeed.
func MustTransfer(t testing.TB, e testcluster.Endpoint, command, table string, args ...string) string {
	t.Helper()
	output, err := RunTransfer(t, e, command, table, args...)
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", command, table, err, output)
	}
	return output
}
