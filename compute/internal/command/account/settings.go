package account

import (
	"context"
	"net/url"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
)

// CheckSettings refuses settings that no statement could run with, before a session or an account keeps them.
func (h Handlers) CheckSettings(ctx context.Context, params url.Values) error {
	for name := range params {
		if err := h.Defaults.CheckStorable(name); err != nil {
			return err
		}
	}
	s, err := resolve.New("", "", params)
	if err == nil {
		err = h.Engine.Run(ctx, engine.Request{SQL: "SET log_comment = ''", Params: s.WithParam("readonly", "0").Params})
	}
	return err
}
