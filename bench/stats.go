package main

import (
	"math"
	"slices"
	"time"
)

// padding is added to both times of a padded ratio, so that a millisecond's noise in a very short query does
// not outweigh the long ones.
const padding = 10 * time.Millisecond

// median needs at least one sample.
func median(samples []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func ratio(t, baseline time.Duration) float64 { return float64(t) / float64(baseline) }

func paddedRatio(t, baseline time.Duration) float64 { return ratio(t+padding, baseline+padding) }

// geometricMean needs at least one value, and all to be positive.
func geometricMean(values []float64) float64 {
	var logs float64
	for _, v := range values {
		logs += math.Log(v)
	}
	return math.Exp(logs / float64(len(values)))
}
