package pipeline

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// kind is a value's class, coarser than the engine's types: those of one kind have a common type.
type kind int

const (
	null kind = iota
	boolean
	number
	moment // a date, with or without a time
	text
	array
	object
)

func kindOf(value any) kind {
	switch v := value.(type) {
	case bool:
		return boolean
	case json.Number:
		return number
	case string:
		if _, err := time.Parse(time.DateOnly, strings.ReplaceAll(v[:min(len(v), len(time.DateOnly))], "/", "-")); err == nil {
			return moment
		}
		return text
	case []any:
		return array
	case row:
		return object
	}
	return null
}

// place is a column, or with a path something nested in it.
type place struct{ column, path string }

type occurrence struct {
	place
	kind
}

// occurrences returns the kinds that a message has at each place, nulls aside.
func (m message) occurrences() map[occurrence]bool {
	seen := map[occurrence]bool{}
	var walk func(place, any)
	walk = func(at place, value any) {
		if k := kindOf(value); k != null {
			seen[occurrence{at, k}] = true
		}
		switch v := value.(type) {
		case []any:
			for _, element := range v {
				walk(place{at.column, at.path + "[]"}, element)
			}
		case row:
			for key, element := range v {
				walk(place{at.column, at.path + "." + key}, element)
			}
		}
	}
	for _, r := range m.rows {
		for name, value := range r {
			walk(place{column: name}, value)
		}
	}
	return seen
}

// survey counts, for each place and kind, the messages that have it.
type survey map[place]map[kind]int

func surveyOf(messages []message) survey {
	s := survey{}
	for _, m := range messages {
		for seen := range m.occurrences() {
			if s[seen.place] == nil {
				s[seen.place] = map[kind]int{}
			}
			s[seen.place][seen.kind]++
		}
	}
	return s
}

// isRare reports whether so few messages have something that they count as mistakes, and not as a variant of the schema.
func isRare(count, total int) bool { return count*10 <= total }

// isOutlier reports whether a kind is rare at its place, and would change the type there.
func (s survey) isOutlier(seen occurrence) bool {
	counts := s[seen.place]
	for k, n := range counts {
		if own := counts[seen.kind]; isRare(own, own+n) && (k != text || seen.kind > text) {
			return true
		}
	}
	return false
}

// withoutOutliers leaves out well-formed messages that are unlike the rest: those with a stray value, and the few that
// have none of the usual columns. If that were most messages, variety is the topic's nature and all stay.
func withoutOutliers(messages []message) []message {
	s := surveyOf(messages)
	var usual, foreign []message
	for _, m := range messages {
		var isOutlier, familiar bool
		for seen := range m.occurrences() {
			isOutlier = isOutlier || s.isOutlier(seen)
			familiar = familiar || s[seen.place][seen.kind]*2 > len(messages)
		}
		switch {
		case isOutlier:
		case familiar:
			usual = append(usual, m)
		default:
			foreign = append(foreign, m)
		}
	}
	if !isRare(len(foreign), len(messages)) {
		usual = slices.Concat(usual, foreign)
	}
	if len(usual)*2 <= len(messages) {
		return messages
	}
	return usual
}
