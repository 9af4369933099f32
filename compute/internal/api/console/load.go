package console

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/load"
)

// maxUploadBytes bounds a file, which is kept on the node's disk because it is read more than once.
const maxUploadBytes = 1 << 30

// load puts the body into a table. The URL names that and the file, and may have the flags of `tidehouse load`.
func (c *Console) load(in *call) (any, error) {
	params := in.URL.Query()
	target := auth.Scope{Database: cmp.Or(params.Get("database"), "default"), Table: params.Get("table")}
	if target.Table == "" {
		return nil, refusal("Name the table to load the file into.")
	}
	if err := in.needToChange(auth.Insert, target); err != nil {
		return nil, err
	}
	if in.ContentLength > maxUploadBytes {
		return nil, refusal("The console takes files of up to 1 GiB. Load this one with `tidehouse load`.")
	}
	options, err := loadOptions(params)
	if err != nil {
		return nil, err
	}
	var report, notes strings.Builder
	l := load.Loader{
		Client: in.sql, Table: sqltext.Name(target.Database, target.Table), Options: options, Out: &report, Err: &notes,
		In: in.body, InName: cmp.Or(params.Get("file"), "the file"), Spool: load.Spool{Dir: c.cfg.Dir, MaxBytes: maxUploadBytes},
		Limits: load.SharedLimits(),
	}
	if err := l.Run(in.Context(), "-"); err != nil {
		return nil, refusal(notes.String() + err.Error())
	}
	return map[string]string{"report": report.String(), "notes": notes.String()}, nil
}

func loadOptions(params url.Values) (options load.Options, _ error) {
	for name, values := range params {
		if name == "database" || name == "table" || name == "file" {
			continue
		}
		for _, value := range values {
			if err := options.Set(name, value); err != nil {
				return options, refusal(fmt.Sprintf("--%s: %v", name, err))
			}
		}
	}
	return options, nil
}
