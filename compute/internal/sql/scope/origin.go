package scope

import (
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
)

// Origin is a request as its client sent it. From it another node builds the same scope, with the same grants and settings.
type Origin struct {
	User string
	// AccountID is empty for the default user.
	AccountID string
	Input     resolve.Input
	// SessionParams are the settings that the client's session has set.
	SessionParams map[string][]byte
}
