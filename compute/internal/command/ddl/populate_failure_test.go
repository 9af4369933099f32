package ddl

import (
	"errors"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
)

func TestAFailedPopulateIsRunAgainOnlyIfItsViewIsGone(t *testing.T) {
	view := metatest.MaterializedView("mv", "a", "", "n UInt8")
	if err := errNotPopulated(view, scope.ErrRace, nil); !errors.Is(err, scope.ErrRace) {
		t.Errorf("with the view dropped, got %v, want the race", err)
	}
	err := errNotPopulated(view, scope.ErrRace, scope.ErrRace)
	if errors.Is(err, scope.ErrRace) || !strings.Contains(err.Error(), "default.mv was not filled, and must be dropped") {
		t.Errorf("with the view left, got %v, want a final error that names it", err)
	}
}
