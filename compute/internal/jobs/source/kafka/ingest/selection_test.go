package ingest

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
)

// spansOf returns a span for each text, with a message for each letter: g is good, b is bad, and _ has no data.
func spansOf(texts ...string) (spans []kafka.Span) {
	for _, text := range texts {
		var span kafka.Span
		for _, letter := range text {
			span.Messages = append(span.Messages, &kafka.Message{Value: []byte(strings.Trim(string(letter), "_"))})
		}
		spans = append(spans, span)
	}
	return spans
}

func isBad(m *kafka.Message) bool { return string(m.Value) == "b" }

func (s *selection) String() string {
	good, bad := s.split()
	if slices.ContainsFunc(good, isBad) {
		return "a bad message counts as good"
	}
	return fmt.Sprintf("taken %v, %d good, %d bad", s.taken, len(good), len(bad))
}

func TestSelectionEndsBeforeOneBadMessageTooMany(t *testing.T) {
	format := kafka.Format{Append: func(stream, message []byte) ([]byte, int, error) {
		if len(message) == 0 || string(message) == "b" {
			return stream, 0, errors.New("refused")
		}
		return append(stream, message...), 1, nil
	}}
	try := func(messages []*kafka.Message) (string, error) {
		if slices.ContainsFunc(messages, isBad) {
			return "refused", nil
		}
		return "", nil
	}
	for _, c := range []struct {
		spans  []string
		maxBad int
		want   string
	}{
		{[]string{"gg_g"}, 0, "taken [4], 3 good, 0 bad"},
		{[]string{"ggbg", "gg"}, 0, "taken [2 2], 4 good, 0 bad"},
		{[]string{"b_gbg", "bg"}, 1, "taken [3 2], 2 good, 2 bad"},
		{[]string{"bbgbg"}, 3, "taken [5], 2 good, 3 bad"},
		{[]string{"bg"}, 0, "taken [0], 0 good, 0 bad"},
	} {
		screened, sifted := selectAll(spansOf(c.spans...), c.maxBad), selectAll(spansOf(c.spans...), c.maxBad)
		screened.screen(format, true)
		if err := sifted.sift(try); err != nil || screened.String() != c.want || sifted.String() != c.want {
			t.Errorf("%v with %d bad: screened to %s, sifted to %s (%v), want %s", c.spans, c.maxBad, screened, sifted, err, c.want)
		}
		if want := strings.HasPrefix(c.want, "taken [0]"); sifted.empty() != want {
			t.Errorf("%v with %d bad: empty is %v", c.spans, c.maxBad, !want)
		}
	}
	unlimited := selectAll(spansOf("bbgbg"), 1)
	unlimited.screen(format, false)
	if want := "taken [5], 2 good, 3 bad"; unlimited.String() != want {
		t.Errorf("without a limit: got %s, want %s", unlimited, want)
	}
}

func TestFailureOfTheEngineMarksNoMessageBad(t *testing.T) {
	s := selectAll(spansOf("gbg"), 5)
	err := s.sift(func([]*kafka.Message) (string, error) { return "", io.ErrUnexpectedEOF })
	if !errors.Is(err, io.ErrUnexpectedEOF) || len(s.bad) > 0 {
		t.Errorf("got %v and %d bad messages, want the failure and none", err, len(s.bad))
	}
}
