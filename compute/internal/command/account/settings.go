package account

import (
	"context"
	"net/url"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// CheckSettings refuses settings that no statement could run with, before a session or an account keeps them.
func (h Handlers) CheckSettings(ctx context.Context, params url.Values) error {
	for name := range params {
		if _, known := h.Runner.Setting(name); !known && name != resolve.AsOfSetting && name != resolve.StaleSetting && !strings.HasPrefix(name, "param_") {
			return cherr.New(cherr.UnknownSetting, "Unknown setting %s", sqltext.Quote(name))
		}
	}
	s, err := resolve.New("", "", params)
	if err == nil {
		err = h.Engine.Run(ctx, engine.Request{SQL: "SET log_comment = ''", Params: s.WithParam("readonly", "0").Params})
	}
	return err
}
