package model

import (
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestKindsAndTheirTraits(t *testing.T) {
	engine := func(name string) *storev1.Schema { return &storev1.Schema{DeclaredEngine: name} }
	other := &storev1.Reference{Database: "d", Name: "t"}
	fed := &storev1.View{Source: other}
	for _, c := range []struct {
		def              *storev1.Table
		kind             Kind
		object           Object
		stores, forwards bool
	}{
		{&storev1.Table{}, StoredTable, ObjectTable, true, false},
		{&storev1.Table{Schema: engine("Log")}, StoredTable, ObjectTable, true, false},
		{&storev1.Table{Schema: engine("Null")}, NullTable, ObjectTable, false, false},
		{&storev1.Table{Schema: engine("Buffer('d', 't')"), Target: other}, AliasTable, ObjectTable, false, true},
		{&storev1.Table{Schema: engine("Merge('d', 't')"), Target: other}, MergeTable, ObjectTable, false, false},
		{&storev1.Table{Schema: engine("Kafka"), Kafka: &storev1.Kafka{}}, KafkaTable, ObjectTable, false, false},
		{&storev1.Table{Schema: engine("IcebergS3"), Lake: &storev1.Lake{}}, IcebergTable, ObjectTable, false, false},
		{&storev1.Table{View: &storev1.View{}}, PlainView, ObjectView, false, false},
		{&storev1.Table{View: &storev1.View{Dictionary: &storev1.Dictionary{}}}, Dictionary, ObjectDictionary, false, false},
		{&storev1.Table{View: fed}, StoredView, ObjectMaterializedView, true, false},
		{&storev1.Table{View: fed, Target: other}, ForwardingView, ObjectMaterializedView, false, true},
		{&storev1.Table{View: fed, Schema: engine("Null")}, NullView, ObjectMaterializedView, false, false},
		{&storev1.Table{View: fed, Kafka: &storev1.Kafka{}}, KafkaView, ObjectMaterializedView, false, false},
	} {
		k := KindOf(c.def)
		if k != c.kind || k.Object() != c.object || k.Stores() != c.stores || k.Forwards() != c.forwards {
			t.Errorf("%v: kind %d, a %s, stores %t, forwards %t; want %+v", c.def, k, k.Object(), k.Stores(), k.Forwards(), c)
		}
		// Callers use these fields on the word of the traits.
		if k.HasTarget() != (c.def.Target != nil) || k.HasQuery() != (c.def.View != nil) || k.IsKafka() != (c.def.Kafka != nil) {
			t.Errorf("%v: the traits of kind %d do not match the fields that are set", c.def, k)
		}
	}
}
