package manual

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

// notRun counts each page's marked blocks, so that a new one is a change to this test too.
var notRun = map[string]int{"README": 1, "backup": 1, "drivers": 3, "kafka": 1, "kubernetes": 3}

type page struct {
	name, path string
	prose      string
	blocks     []block
}

type block struct {
	line           int
	language, text string
	excuse         string
}

func (b block) runs() bool { return b.excuse == "" && (b.language == "sh" || b.language == "sql") }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pages(t *testing.T) (all []page) {
	paths, err := filepath.Glob(root + "/docs/*.md")
	check(t, err)
	for _, path := range append([]string{root + "/README.md"}, paths...) {
		all = append(all, readPage(t, path))
	}
	return all
}

var mark = regexp.MustCompile(`^<!-- not run: (.+) -->$`)

func readPage(t *testing.T, path string) page {
	text, err := os.ReadFile(path)
	check(t, err)
	p := page{name: strings.TrimSuffix(filepath.Base(path), ".md"), path: path}
	var open *block
	var excuse string
	for i, line := range strings.Split(string(text), "\n") {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open = &block{line: i + 1, language: language, excuse: excuse}
		case fence:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.text += line + "\n"
		default:
			p.prose += line + "\n"
		}
		excuse = ""
		if m := mark.FindStringSubmatch(line); m != nil {
			excuse = m[1]
		}
	}
	if open != nil {
		t.Fatalf("%s:%d: the block has no end", path, open.line)
	}
	return p
}

func TestEveryBlockOfCommandsIsRunOrMarked(t *testing.T) {
	looksLikeCommand := regexp.MustCompile(`(?m)^(\$|tidehouse|metad|computed|curl|make|go|kubectl|SELECT|CREATE|INSERT|ALTER) `)
	marked := map[string]int{}
	for _, p := range pages(t) {
		for _, b := range p.blocks {
			switch {
			case b.excuse != "":
				marked[p.name]++
			case b.runs():
			case !slices.Contains([]string{"", "text", "json", "yaml"}, b.language) || looksLikeCommand.MatchString(b.text):
				t.Errorf("%s:%d: make the block sh or sql, or mark it as not run", p.path, b.line)
			}
		}
	}
	if !maps.Equal(marked, notRun) {
		t.Errorf("the blocks that are marked as not run are %v, want %v", marked, notRun)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):]+)\)`)
	for _, p := range pages(t) {
		for _, m := range link.FindAllStringSubmatch(p.prose, -1) {
			file, anchor, _ := strings.Cut(m[1], "#")
			target := p.path
			if file != "" {
				target = filepath.Join(filepath.Dir(p.path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", p.path, m[1], err)
			} else if anchor != "" && !slices.Contains(readPage(t, target).anchors(), anchor) {
				t.Errorf("%s links to %s, which has no such heading", p.path, m[1])
			}
		}
	}
}

func (p page) anchors() (anchors []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, m := range regexp.MustCompile(`(?m)^#+ (.+)$`).FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return anchors
}

func TestTheREADMELinksToEveryPage(t *testing.T) {
	all := pages(t)
	for _, p := range all[1:] {
		if !strings.Contains(all[0].prose, "](docs/"+p.name+".md") {
			t.Errorf("the README has no link to %s", p.path)
		}
	}
}
