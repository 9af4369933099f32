package auth

import (
	"fmt"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestLimitsBecomeConstraints(t *testing.T) {
	type settings = []*storev1.ProfileSetting
	for _, c := range []struct {
		given      settings
		name, want string
	}{
		{settings{{Name: QueryMemory, Value: new("2Ki")}}, QueryMemory, "2Ki in 1..2048"},
		{settings{{Name: QueryMemory, Max: "100"}}, QueryMemory, "100 in 1..100"},
		{settings{{Name: QueryMemory, Value: new("0"), Min: "0", Max: "100"}}, QueryMemory, "100 in 1..100"},
		{settings{{Name: QueryMemory, Value: new("0")}}, QueryMemory, "0 in .."},
		{settings{{Name: QueryTime, Value: new("60"), Max: "300"}}, QueryTime, "60 in 0.001..300"},
		{settings{{Name: QueryTime, Value: new("60"), ChangeableInReadonly: true}}, QueryTime, "60 in .."},
		{settings{{Name: UserMemory, Value: new("1k")}, {Name: QueryMemory, Value: new("5000")}}, QueryMemory, "1000 in 1..1000"},
		{settings{{Name: UserMemory, Value: new("1k")}, {Name: QueryMemory, Value: new("500")}}, QueryMemory, "500 in 1..500"},
		{settings{{Name: "max_threads", Value: new("2")}}, "max_threads", "2 in .."},
	} {
		before := fmt.Sprint(c.given)
		s := Principal{granted: []*storev1.Account{{Settings: c.given}}}.Profile()[c.name]
		if got := fmt.Sprintf("%s in %s..%s", s.GetValue(), s.GetMin(), s.GetMax()); got != c.want || fmt.Sprint(c.given) != before {
			t.Errorf("of %s, %s is %s, want %s; the account now has %s", before, c.name, got, c.want, c.given)
		}
	}
}
