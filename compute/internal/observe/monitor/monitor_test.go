package monitor

import (
	"context"
	"log/slog"
	"slices"
	"testing"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

func TestHistoryCountsEverythingOnceAcrossEngines(t *testing.T) {
	var next Reading
	m := New("a", "g", func(context.Context) Reading { return next }, slog.New(slog.DiscardHandler))
	for _, next = range []Reading{
		{}, // not started yet
		{Run: "first", Engine: &clusterv1.Counts{Merges: 5}},
		{Run: "first"}, // no answer
		{Run: "first", Engine: &clusterv1.Counts{Merges: 7}},
		{Run: "second", Engine: &clusterv1.Counts{Merges: 9}},
	} {
		m.sample(t.Context())
	}
	next = Reading{Run: "third", Engine: &clusterv1.Counts{Merges: 1}}
	for range 2 { // Asking changes nothing.
		var got []uint64
		for _, s := range m.History(t.Context(), &clusterv1.HistoryRequest{}) {
			got = append(got, s.Counts.Merges)
		}
		if want := []uint64{0, 5, 0, 2, 9, 1}; !slices.Equal(got, want) {
			t.Errorf("merges in each sample: got %v, want %v", got, want)
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	var taken uint64
	m := New("a", "g", func(context.Context) Reading { taken++; return Reading{Levels: &clusterv1.Levels{Cores: taken}} }, slog.New(slog.DiscardHandler))
	for range keptSamples + 10 {
		m.sample(t.Context())
	}
	all := m.History(t.Context(), &clusterv1.HistoryRequest{})
	if len(all) != keptSamples+1 || all[0].Levels.Cores != 11 {
		t.Errorf("got %d samples from number %d, want %d from 11", len(all), all[0].Levels.Cores, keptSamples+1)
	}
	if rest := m.History(t.Context(), &clusterv1.HistoryRequest{AfterUnixMillis: all[keptSamples].UnixMillis}); len(rest) != 1 {
		t.Errorf("got %d samples after the last, want only the open one", len(rest))
	}
}
