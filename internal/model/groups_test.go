package model

import (
	"strings"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestWorkersAreOneGroupsNodesThatMayWrite(t *testing.T) {
	// A member is its group and marks: r for read-only, b for benched, j for joining.
	for members, want := range map[string]string{
		"aa: default: default:":       "default: default:",
		"zz: aa: default:r default:r": "aa:",
		"default:j aa:r zz: zz:b":     "zz:",
		"default:b aa:":               "default:b",
		": aa:":                       ":",
		"default:r":                   "",
	} {
		p := &storev1.Placement{}
		for id := range strings.FieldsSeq(members) {
			group, marks, _ := strings.Cut(id, ":")
			m := &storev1.Member{Id: id, Group: group, ReadOnly: marks == "r", Benched: marks == "b",
				State: storev1.MemberState_MEMBER_STATE_READY}
			if p.Members = append(p.Members, m); marks == "j" {
				m.State = storev1.MemberState_MEMBER_STATE_JOINING
			}
		}
		var got []string
		for _, m := range Workers(p) {
			got = append(got, m.Id)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("of %q, the workers are %q; want %q", members, got, want)
		}
	}
}
