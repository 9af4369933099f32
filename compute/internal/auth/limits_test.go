package auth

import (
	"fmt"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestLimitsBecomeConstraints(t *testing.T) {
	type list = []*storev1.ProfileSetting
	for _, c := range []struct {
		given      list
		name, want string
	}{
		{list{{Name: settings.QueryMemory, Value: new("2Ki")}}, settings.QueryMemory, "2Ki in 1..2048"},
		{list{{Name: settings.QueryMemory, Max: "100"}}, settings.QueryMemory, "100 in 1..100"},
		{list{{Name: settings.QueryMemory, Value: new("0"), Min: "0", Max: "100"}}, settings.QueryMemory, "100 in 1..100"},
		{list{{Name: settings.QueryMemory, Value: new("0")}}, settings.QueryMemory, "0 in .."},
		{list{{Name: settings.QueryTime, Value: new("60"), Max: "300"}}, settings.QueryTime, "60 in 0.001..300"},
		{list{{Name: settings.QueryTime, Value: new("60"), ChangeableInReadonly: true}}, settings.QueryTime, "60 in .."},
		{list{{Name: settings.UserMemory, Value: new("1k")}, {Name: settings.QueryMemory, Value: new("5000")}}, settings.QueryMemory, "1000 in 1..1000"},
		{list{{Name: settings.UserMemory, Value: new("1k")}, {Name: settings.QueryMemory, Value: new("500")}}, settings.QueryMemory, "500 in 1..500"},
		{list{{Name: "max_threads", Value: new("2")}}, "max_threads", "2 in .."},
	} {
		before := fmt.Sprint(c.given)
		s := Principal{granted: []*storev1.Account{{Settings: c.given}}}.Profile()[c.name]
		if got := fmt.Sprintf("%s in %s..%s", s.GetValue(), s.GetMin(), s.GetMax()); got != c.want || fmt.Sprint(c.given) != before {
			t.Errorf("of %s, %s is %s, want %s; the account now has %s", before, c.name, got, c.want, c.given)
		}
	}
}
