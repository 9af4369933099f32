package auth

import (
	"fmt"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestLimitsBecomeConstraints(t *testing.T) {
	const memory, userMemory, time = settings.QueryMemory, settings.UserMemory, settings.QueryTime
	type list = []*storev1.ProfileSetting
	for _, c := range []struct {
		given      list
		name, want string
	}{
		{list{{Name: memory, Value: new("2Ki")}}, memory, "2Ki in 1..2048"},
		{list{{Name: memory, Max: "100"}}, memory, "100 in 1..100"},
		{list{{Name: memory, Value: new("0"), Min: "0", Max: "100"}}, memory, "100 in 1..100"},
		{list{{Name: memory, Value: new("0")}}, memory, "0 in .."},
		{list{{Name: time, Value: new("60"), Max: "300"}}, time, "60 in 0.001..300"},
		{list{{Name: time, Value: new("60"), ChangeableInReadonly: true}}, time, "60 in .."},
		{list{{Name: userMemory, Value: new("1k")}, {Name: memory, Value: new("5000")}}, memory, "1000 in 1..1000"},
		{list{{Name: userMemory, Value: new("1k")}, {Name: memory, Value: new("500")}}, memory, "500 in 1..500"},
		{list{{Name: "max_threads", Value: new("2")}}, "max_threads", "2 in .."},
	} {
		before := fmt.Sprint(c.given)
		s := Principal{granted: []*storev1.Account{{Settings: c.given}}}.Profile()[c.name]
		if got := fmt.Sprintf("%s in %s..%s", s.GetValue(), s.GetMin(), s.GetMax()); got != c.want || fmt.Sprint(c.given) != before {
			t.Errorf("of %s, %s is %s, want %s; the account now has %s", before, c.name, got, c.want, c.given)
		}
	}
}
