package account

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestChangesThatTheClusterCouldNotHonour(t *testing.T) {
	view := metatest.View("v", "SELECT 1 AS n", "n UInt8")
	view.View.Definer = "ann"
	noHistory := &storev1.Account{Name: "bob", Settings: []*storev1.ProfileSetting{{Name: settings.AsOf, Constant: true}}}
	for _, c := range []struct {
		name   string
		next   *storev1.Account
		format uint32
		want   string
	}{
		{"ann", nil, 2, "is the definer of default.v"},
		{"ann", &storev1.Account{Name: "ann"}, 2, "<nil>"},
		{"bob", nil, 2, "<nil>"},
		{"bob", noHistory, 2, "<nil>"},
		{"bob", noHistory, 1, "tidehouse upgrade"},
	} {
		if err := checkChange(metatest.Head(view), c.format, c.name, c.next); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v: got %v, want %s", c, err, c.want)
		}
	}
}
