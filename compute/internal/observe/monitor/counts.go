package monitor

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Sum adds counts up. Any may be nil.
func Sum(all ...*clusterv1.Counts) *clusterv1.Counts {
	sum := &clusterv1.Counts{}
	for _, c := range all {
		combine(sum, c, func(a, b uint64) uint64 { return a + b })
	}
	return sum
}

// combine changes each count of to for which other has one.
func combine(to, other *clusterv1.Counts, op func(a, b uint64) uint64) {
	m := to.ProtoReflect()
	other.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		m.Set(field, protoreflect.ValueOfUint64(op(m.Get(field).Uint(), value.Uint())))
		return true
	})
}
