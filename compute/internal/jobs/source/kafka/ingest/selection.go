package ingest

import (
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
)

// selection is how much of a batch is to be committed, and which of its messages are known to be bad.
type selection struct {
	spans []kafka.Span
	// taken is how many messages, from the start of each span, are selected.
	taken []int
	bad   kafka.Bad
	// maxBad is how many bad messages of one span a search passes. The selection ends before the next one.
	maxBad int
}

func selectAll(spans []kafka.Span, maxBad int) *selection {
	s := &selection{spans: spans, taken: make([]int, len(spans)), bad: kafka.Bad{}, maxBad: maxBad}
	s.widen()
	return s
}

// widen selects every message again.
func (s *selection) widen() {
	for i, span := range s.spans {
		s.taken[i] = len(span.Messages)
	}
}

func (s *selection) empty() bool {
	return !slices.ContainsFunc(s.taken, func(n int) bool { return n > 0 })
}

// split returns the selected messages that have data, in their order.
func (s *selection) split() (good, bad []*kafka.Message) {
	for i, span := range s.spans {
		for _, m := range span.Messages[:s.taken[i]] {
			if s.bad[m] != "" {
				bad = append(bad, m)
			} else if kafka.HasData(m) {
				good = append(good, m)
			}
		}
	}
	return good, bad
}

// screen marks the selected messages that the format refuses by itself. That takes no call of the engine, so maxBad holds only if
// limited says that it is how many messages the user lets be skipped.
func (s *selection) screen(format kafka.Format, limited bool) {
	var buffer []byte
	for i, span := range s.spans {
		found := 0
		for n, m := range span.Messages[:s.taken[i]] {
			if !kafka.HasData(m) {
				continue
			}
			var err error
			if buffer, _, err = format.Append(buffer[:0], m.Value); err == nil {
				continue
			}
			s.bad[m] = unparsable(err)
			found++
			if limited && found > s.maxBad {
				s.taken[i] = n
				break
			}
		}
	}
}

// sift marks the selected messages with which try finds a problem, by halving each span.
func (s *selection) sift(try func([]*kafka.Message) (problem string, err error)) (err error) {
	for i, span := range s.spans {
		if s.taken[i], err = kafka.Sift(span.Messages[:s.taken[i]], s.maxBad, s.bad, try); err != nil {
			return err
		}
	}
	return nil
}
