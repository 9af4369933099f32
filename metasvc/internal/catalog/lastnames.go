package catalog

import clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"

// LastNames returns, by id, the last names of an earlier version's tables that have had another since. Grants on those
// decide who may read them. The name is empty if a dropped table's last definition has expired.
func (v *Version) LastNames(version uint64) map[string]*clusterv1.TableName {
	names := map[string]*clusterv1.TableName{}
	for id, t := range v.Tables {
		then, last := t.DefAt(version), t.Def
		if then == nil {
			continue
		}
		if last == nil {
			last = t.DefAt(t.State.GetVersion() - 1)
		}
		if last == nil || nameOf(last) != nameOf(then) {
			names[id] = &clusterv1.TableName{Database: last.GetDatabase(), Name: last.GetName()}
		}
	}
	return names
}
