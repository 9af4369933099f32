package migrate

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

var (
	partName     = regexp.MustCompile(`^([^_]+)_(\d{1,19})_(\d{1,19})_(\d{1,19})(?:_(\d{1,19}))?$`)
	mutationName = regexp.MustCompile(`^mutation_(\d{1,19})\.txt$`)
	// besideParts is the other folders that ClickHouse keeps in a table's.
	besideParts = regexp.MustCompile(`^(tmp[_-]|temp|delete_tmp_|\.)|^(detached|moving|deduplication_logs|lost\+found)$`)
)

// part is a part's folder, and what its name says.
type part struct {
	dir, partition               string
	first, last, level, mutation uint64
}

func parsePart(dir string) (part, bool) {
	m := partName.FindStringSubmatch(filepath.Base(dir))
	if m == nil {
		return part{}, false
	}
	p := part{dir: dir, partition: m[1], first: number(m[2]), last: number(m[3]), level: number(m[4]), mutation: number(m[5])}
	return p, p.first <= p.last
}

// number reads digits that a pattern has matched, and takes none for 0.
func number(digits string) uint64 {
	n, _ := strconv.ParseUint(digits, 10, 64)
	return n
}

// shard is what one server has of a table.
type shard struct {
	parts []part
	// mutation is the latest that has a file of its own. Replicated and frozen tables have none.
	mutation uint64
}

// readShard lists a shard's folders, one for each of its disks, and keeps the parts that the server would read.
func readShard(dirs []string) (s shard, err error) {
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return s, err
		}
		known := false
		for _, e := range entries {
			path := filepath.Join(dir, e.Name())
			p, isPart := parsePart(path)
			switch m := mutationName.FindStringSubmatch(e.Name()); {
			case m != nil:
				s.mutation = max(s.mutation, number(m[1]))
			case e.Type().IsRegular(), besideParts.MatchString(e.Name()):
				known = known || e.Name() == "format_version.txt"
			case isPart:
				s.parts, known = append(s.parts, p), true
			default:
				return s, fmt.Errorf("%s is not a part: name the folder that holds one table's parts", path)
			}
		}
		if !known {
			return s, fmt.Errorf("%s has no parts, and is no table's folder", dir)
		}
	}
	s.parts, err = active(s.parts)
	return s, err
}

// active leaves out the parts that others cover, and puts the rest in the order that FINAL sees.
func active(all []part) (parts []part, err error) {
	slices.SortFunc(all, func(a, b part) int {
		return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(a.first, b.first),
			cmp.Compare(b.last, a.last), cmp.Compare(b.level, a.level), cmp.Compare(b.mutation, a.mutation))
	})
	for _, p := range all {
		if n := len(parts) - 1; n < 0 || parts[n].partition != p.partition || parts[n].last < p.first {
			parts = append(parts, p)
		} else if wider := parts[n]; p.last > wider.last || p.level > wider.level || p.mutation > wider.mutation {
			return nil, fmt.Errorf("parts %s and %s overlap, and neither replaces the other", wider.dir, p.dir)
		}
	}
	return parts, nil
}

// checkMutations fails if a part still awaits a mutation that a file tells of, or the name of one of all, which has
// the emptied parts too. A replicated table numbers each partition by itself.
func (s shard) checkMutations(all []part) error {
	latest := map[string]uint64{}
	for _, p := range all {
		latest[p.partition] = max(latest[p.partition], p.mutation, s.mutation)
	}
	for _, p := range s.parts {
		if cmp.Or(p.mutation, p.first) < latest[p.partition] {
			return fmt.Errorf("mutation %d has not been applied to %s: "+
				"let the server finish it, or take the parts as they are with --ignore-mutations",
				latest[p.partition], p.dir)
		}
	}
	return nil
}

// dropEmpty leaves out the parts without rows, by which a server covers those that it has dropped.
func (s *shard) dropEmpty() error {
	var kept []part
	for _, p := range s.parts {
		text, err := os.ReadFile(filepath.Join(p.dir, "count.txt"))
		if err != nil {
			return err
		}
		switch rows, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); {
		case err != nil:
			return fmt.Errorf("%s is damaged, or only points to object storage: its count.txt is no number", p.dir)
		case rows == 0:
		case strings.HasPrefix(p.partition, "patch-"):
			return fmt.Errorf("%s holds a lightweight update: run ALTER TABLE … APPLY PATCHES, and wait until the server has removed it", p.dir)
		default:
			kept = append(kept, p)
		}
	}
	s.parts = kept
	return nil
}

// fingerprint differs between shards with other parts, wherever they lie.
func (s shard) fingerprint() (string, error) {
	h := sha256.New()
	for _, p := range s.parts {
		sums, err := os.ReadFile(filepath.Join(p.dir, "checksums.txt"))
		if err != nil {
			return "", err
		}
		fmt.Fprintf(h, "%s %x\n", filepath.Base(p.dir), sha256.Sum256(sums))
	}
	return string(h.Sum(nil)), nil
}

// readSource returns the parts of all shards in order, and a name for just those. A shard is a list of folders, as in PATH.
func readSource(shards []string, ignoreMutations bool) (parts []part, name string, err error) {
	h, seen := sha256.New(), map[string]string{}
	for _, dirs := range shards {
		if dirs == "" {
			return nil, "", fmt.Errorf("a folder's name is empty: %w", os.ErrInvalid)
		}
		s, err := readShard(filepath.SplitList(dirs))
		all := s.parts
		if err == nil {
			err = s.dropEmpty()
		}
		if err == nil && !ignoreMutations {
			err = s.checkMutations(all)
		}
		if err != nil {
			return nil, "", err
		}
		sum, err := s.fingerprint()
		if err != nil {
			return nil, "", err
		}
		if twin, ok := seen[sum]; ok && len(s.parts) > 0 {
			return nil, "", fmt.Errorf("%s and %s hold the same parts: name one replica of each shard", twin, dirs)
		}
		seen[sum], parts = dirs, append(parts, s.parts...)
		h.Write([]byte(sum))
	}
	return parts, fmt.Sprintf("%x", h.Sum(nil)[:16]), nil
}

// check fails if a part was written under other columns than these, or in a transaction. The engine would pass over a
// column that it does not know, and cast one of another type.
func (p part) check(columns []column) error {
	if text, _ := os.ReadFile(filepath.Join(p.dir, "txn_version.txt")); len(text) > 0 {
		return fmt.Errorf("%s has been in a transaction, and those are not supported", p.dir)
	}
	text, err := os.ReadFile(filepath.Join(p.dir, "columns.txt"))
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(text)) {
		t := sqltext.Parse(line)
		stored := column{t.At(0).Value(), t.Slice(1, t.Len())}
		if line[0] != '`' || slices.Contains([]string{"_row_exists", "_block_number", "_block_offset"}, stored.name) {
			continue
		}
		if !slices.ContainsFunc(columns, func(c column) bool { return c.name == stored.name && storedType(c.kind) == storedType(stored.kind) }) {
			return fmt.Errorf("%s has column %s, which the definition lacks: it is another table's, or an ALTER has not finished", p.dir, stored)
		}
	}
	return nil
}
