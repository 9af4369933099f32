package load

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// column is a table's column, as DESCRIBE gives it.
type column struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	DefaultKind string `json:"default_type"`
}

func (c column) isComputed() bool { return c.DefaultKind == "MATERIALIZED" || c.DefaultKind == "ALIAS" }

// fold drops what differs between spellings of one name: "Wind Speed", "wind_speed" and "windSpeed".
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFC.String(name))
}

// isSpare reports whether a column has neither name nor values, as a delimiter at the end of each line makes one.
func (f *textFile) isSpare(i int) bool {
	return !f.json && f.layout.header > 0 && f.names[i] == "" && f.profiles[i].values == 0
}

// newNames are the names of the file's columns in a new table, with "" for a spare one. Headings, which people
// type, become lower case with underscores. JSON's keys stay as they are.
func (f *textFile) newNames() []string {
	names := make([]string, len(f.names))
	taken := map[string]int{} // with the last number that was put behind each
	for i, name := range f.names {
		if f.isSpare(i) {
			continue
		}
		if !f.json {
			name = strings.Join(strings.Fields(strings.ToLower(norm.NFC.String(name))), "_")
		}
		if name == "" {
			name = "c" + strconv.Itoa(i+1)
		}
		unique := name
		for taken[unique] > 0 {
			taken[name]++
			unique = name + "_" + strconv.Itoa(taken[name])
		}
		names[i], taken[unique] = unique, 1
	}
	return names
}

// namesFor are the names by which the file's columns are looked up in a table that was not inferred from it.
func (f *textFile) namesFor(table []column) ([]string, error) {
	if f.json || f.layout.header > 0 {
		names := f.newNames()
		for i, name := range f.names {
			if name != "" && slices.Index(f.names, name) == i && slices.ContainsFunc(table, func(c column) bool { return c.Name == name }) {
				names[i] = name
			}
		}
		return names, nil
	}
	var names []string
	for _, c := range table {
		if !c.isComputed() {
			names = append(names, c.Name)
		}
	}
	if len(names) != len(f.names) {
		return nil, fmt.Errorf("%s has %s and no header, but the table has %d", f.name, plural(len(f.names), "column"), len(names))
	}
	return names, nil
}

// match returns the index in table for each name, or -1 for one that is left out. A file may have more columns
// than the table or fewer, but both at once is taken for a misspelled name.
func match(file string, names []string, table []column) (targets []int, notes []string, err error) {
	var extra, missing []string
	for _, name := range names {
		if name == "" {
			targets = append(targets, -1)
			continue
		}
		i := find(name, table)
		switch {
		case i < 0 || table[i].isComputed():
			i, extra = -1, append(extra, name)
		case slices.Contains(targets, i):
			return nil, nil, fmt.Errorf("%s: both %q and %q would fill the column %s", file, names[slices.Index(targets, i)], name, table[i].Name)
		}
		targets = append(targets, i)
	}
	for i, c := range table {
		if !c.isComputed() && !slices.Contains(targets, i) {
			missing = append(missing, c.Name)
		}
	}
	unknown := slices.DeleteFunc(slices.Clone(extra), func(name string) bool { return find(name, table) >= 0 })
	switch {
	case len(missing) > 0 && (len(unknown) > 0 || !slices.ContainsFunc(targets, func(i int) bool { return i >= 0 })):
		return nil, nil, fmt.Errorf("%s: the table has no column for %s, and the file none for %s; "+
			"correct the names, or use --header 0 if the file has none",
			file, listed(extra), listed(missing))
	case len(missing) > 0:
		notes = append(notes, fmt.Sprintf("%s: no values for %s, so the table's defaults apply", file, listed(missing)))
	}
	if len(extra) > 0 {
		notes = append(notes, fmt.Sprintf("%s: left out %s, which the table lacks or computes", file, listed(extra)))
	}
	return targets, notes, nil
}

// find returns the column of that name, or else the only one of a like name, or -1.
func find(name string, table []column) int {
	if i := slices.IndexFunc(table, func(c column) bool { return c.Name == name }); i >= 0 {
		return i
	}
	folded := fold(name)
	alike := func(c column) bool { return fold(c.Name) == folded }
	if i := slices.IndexFunc(table, alike); i >= 0 && !slices.ContainsFunc(table[i+1:], alike) {
		return i
	}
	return -1
}

func listed(names []string) string {
	const most = 8
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, excerpt(name))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("%d more", len(names)-most))
	}
	if len(quoted) == 0 {
		return "anything"
	}
	return strings.Join(quoted, ", ")
}
