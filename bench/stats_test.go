package main

import (
	"math"
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

func TestMedian(t *testing.T) {
	for _, c := range []struct {
		samples []time.Duration
		want    time.Duration
	}{
		{[]time.Duration{7}, 7},
		{[]time.Duration{900, 1, 5}, 5},
		{[]time.Duration{900, 4, 1, 8}, 6},
	} {
		before := slices.Clone(c.samples)
		if got := median(c.samples); got != c.want || !slices.Equal(c.samples, before) {
			t.Errorf("median(%v) = %v and left %v, want %v and no change", before, got, c.samples, c.want)
		}
	}
}

func TestPaddingDampsOnlyShortQueries(t *testing.T) {
	if got := paddedRatio(4*ms, 0); got != 1.4 {
		t.Errorf("4 ms against none gives %v, want 1.4", got)
	}
	if got := paddedRatio(1990*ms, 990*ms); got != 2 {
		t.Errorf("1990 ms against 990 gives %v, want 2", got)
	}
}

func TestGeometricMean(t *testing.T) {
	for want, values := range map[float64][]float64{3: {3}, 1: {0.25, 4}, 4: {1, 4, 16}, 1e200: {1e200, 1e200}} {
		if got := geometricMean(values); math.Abs(got/want-1) > 1e-9 {
			t.Errorf("geometricMean(%v) = %v, want %v", values, got, want)
		}
	}
}
