package model

import (
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestPartName(t *testing.T) {
	for want, p := range map[string]*storev1.Part{
		"all_1_1_0":                              {PartitionId: "all", MinSequence: 1, MaxSequence: 1},
		"all_2_5_1_3":                            {PartitionId: "all", MinSequence: 2, MaxSequence: 5, Level: 1, Mutation: 3},
		"1-202401_1099511627783_1099511627785_2": {PartitionId: "1-202401", Bucket: 1, MinSequence: 7, MaxSequence: 9, Level: 2},
	} {
		if got := PartName(p); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
