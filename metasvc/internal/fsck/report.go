package fsck

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidehouse/tidehouse/internal/model"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// maxFindings holds for each problem, so that many of one never hide another.
const maxFindings = 1000

// damage is what is wrong with an object, and for a pack, one part that it affects.
type damage struct {
	use
	detail string
}

func affecting(parts []use, detail string) []damage {
	found := make([]damage, len(parts))
	for i, u := range parts {
		found[i] = damage{u, detail}
	}
	return found
}

// report gathers a reply of bounded size.
type report struct {
	mu     sync.Mutex
	reply  *adminv1.FsckResponse
	listed [adminv1.Problem_PROBLEM_PENDING + 1]int
}

// count notes a pack that is needed.
func (r *report) count(parts int, size int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reply.Packs++
	r.reply.Parts += uint64(parts)
	r.reply.Bytes += uint64(size)
}

// add notes one object that has a problem.
func (r *report) add(problem adminv1.Problem, key string, found ...damage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch problem {
	case adminv1.Problem_PROBLEM_MISSING:
		r.reply.Missing++
	case adminv1.Problem_PROBLEM_CORRUPT:
		r.reply.Corrupt++
	case adminv1.Problem_PROBLEM_ORPHANED:
		r.reply.Orphaned++
	default:
		r.reply.Pending++
	}
	for _, d := range found {
		if r.listed[problem]++; r.listed[problem] > maxFindings {
			r.reply.Omitted++
			continue
		}
		f := &adminv1.Finding{Problem: problem, Key: key, Detail: d.detail}
		if d.part != nil {
			f.Database, f.Table, f.Part = d.table.GetDatabase(), d.table.GetName(), model.PartName(d.part)
			f.Detail = strings.Trim(d.detail+"; "+d.standing(), "; ")
		}
		r.reply.Findings = append(r.reply.Findings, f)
	}
}

// standing explains why system.parts does not show a part, or returns "" if it does.
func (u use) standing() string {
	switch {
	case u.part.Removed != 0:
		return fmt.Sprintf("only versions before %d have the part", u.part.Removed)
	case u.part.Detached:
		return "the part is detached"
	}
	return ""
}

func (r *report) finish() *adminv1.FsckResponse {
	slices.SortFunc(r.reply.Findings, func(a, b *adminv1.Finding) int {
		return cmp.Or(cmp.Compare(a.Problem, b.Problem), cmp.Compare(a.Key, b.Key),
			cmp.Compare(a.Database, b.Database), cmp.Compare(a.Table, b.Table), cmp.Compare(a.Part, b.Part))
	})
	return r.reply
}
