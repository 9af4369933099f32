package model

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// DefaultGroup is the compute group of a node that names none.
const DefaultGroup = "default"

// A group's name also serves as a label and as part of a name in Kubernetes.
var groupName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`)

// CheckGroup refuses what cannot name a compute group.
func CheckGroup(name string) error {
	if !groupName.MatchString(name) {
		return fmt.Errorf("%.50q cannot name a group: use up to 40 small letters, digits and inner hyphens", name)
	}
	return nil
}

// Group returns the compute group that a message names.
func Group(of interface{ GetGroup() string }) string { return cmp.Or(of.GetGroup(), DefaultGroup) }

// CompareGroups orders groups by name, the default one first.
func CompareGroups(a, b string) int {
	if a == DefaultGroup {
		a = ""
	}
	if b == DefaultGroup {
		b = ""
	}
	return cmp.Compare(a, b)
}

// Members returns a group's, in any state.
func Members(p *storev1.Placement, group string) []*storev1.Member {
	return slices.DeleteFunc(slices.Clone(p.Members), func(m *storev1.Member) bool { return Group(m) != group })
}

// Ready reports whether a member takes statements.
func Ready(m *storev1.Member) bool { return m.GetState() == storev1.MemberState_MEMBER_STATE_READY }

// Steady returns those of members that are not benched, or all if every one is.
func Steady(members []*storev1.Member) []*storev1.Member {
	if steady := slices.DeleteFunc(slices.Clone(members), (*storev1.Member).GetBenched); len(steady) > 0 {
		return steady
	}
	return members
}

// Workers returns the members that do the cluster's background work, such as merges and reading Kafka: the ready
// ones that may write, of the first group that has any.
func Workers(p *storev1.Placement) []*storev1.Member {
	able := slices.DeleteFunc(slices.Clone(p.Members), func(m *storev1.Member) bool { return !Ready(m) || m.ReadOnly })
	if len(able) == 0 {
		return nil
	}
	byGroup := func(a, b *storev1.Member) int { return CompareGroups(Group(a), Group(b)) }
	first := Group(slices.MinFunc(able, byGroup))
	return Steady(slices.DeleteFunc(able, func(m *storev1.Member) bool { return Group(m) != first }))
}

// Target returns the owners that a map has, or is about to have.
func Target(m *storev1.Owners) []string {
	if len(m.GetNext()) > 0 {
		return m.Next
	}
	return m.GetOwners()
}
