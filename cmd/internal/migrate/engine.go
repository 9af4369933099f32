package migrate

import (
	"context"
	"os"
	"path/filepath"

	"github.com/tidehouse/tidehouse/internal/clickhouse/engineproc"
	"github.com/tidehouse/tidehouse/internal/clickhouse/plainengine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
)

// workTable is the local engine's only table.
var workTable = table{"work", "parts"}

// localEngine is a stock engine in a folder of its own, which no other user of the machine can enter.
type localEngine struct {
	sqlclient.Client
	dir    string
	engine *engineproc.Process
}

func startLocalEngine(ctx context.Context, library, parent string) (*localEngine, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, err
	}
	w := &localEngine{}
	if w.dir, err = os.MkdirTemp(parent, "tidehouse-work-"); err != nil {
		return nil, err
	}
	if w.engine, w.Client, err = plainengine.StartPrivate(ctx, library, w.dir); err == nil {
		err = exec(ctx, w.Client, "CREATE DATABASE "+workTable.database+" ENGINE = Atomic")
	}
	if err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *localEngine) close() {
	if w.engine != nil {
		w.engine.Stop()
	}
	_ = os.RemoveAll(w.dir)
}

// reset makes the table anew, without parts and with its merges stopped, and returns its folder.
func (w *localEngine) reset(ctx context.Context, def definition) (string, error) {
	name := workTable.String()
	statements := []string{"DROP TABLE IF EXISTS " + name + " SYNC", def.create(name), "SYSTEM STOP MERGES " + name}
	if err := exec(ctx, with(w.Client, asDefined...), statements...); err != nil {
		return "", err
	}
	return w.Value(ctx, "SELECT data_paths[1] FROM system.tables WHERE "+workTable.condition())
}
