package credential

import (
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const secretsField = "secrets"

func setSecrets(h holder, secrets []*storev1.Secret) {
	m := h.ProtoReflect()
	field := m.Descriptor().Fields().ByName(secretsField)
	m.Clear(field)
	for _, s := range secrets {
		m.Mutable(field).List().Append(protoreflect.ValueOfMessage(s.ProtoReflect()))
	}
}

// replaceHolders returns m with what replace gives for each holder in it. It copies only the messages on the way to one that differs.
func replaceHolders[M proto.Message](m M, replace func(holder) holder) M {
	return replaceIn(m.ProtoReflect(), replace).Interface().(M)
}

func replaceIn(m protoreflect.Message, replace func(holder) holder) protoreflect.Message {
	out := m
	for _, field := range waysToHolders(m.Descriptor()) {
		if !m.Has(field) {
			continue
		}
		if value, changed := replaceField(m, field, replace); changed {
			if out == m {
				out = shallowCopy(m)
			}
			out.Set(field, value)
		}
	}
	if h, ok := out.Interface().(holder); ok {
		if next := replace(h); next != h {
			return next.ProtoReflect()
		}
	}
	return out
}

func replaceField(m protoreflect.Message, field protoreflect.FieldDescriptor, replace func(holder) holder) (protoreflect.Value, bool) {
	changed := false
	one := func(v protoreflect.Value) protoreflect.Value {
		old := v.Message()
		next := replaceIn(old, replace)
		changed = changed || next.Interface() != old.Interface()
		return protoreflect.ValueOfMessage(next)
	}
	value := m.NewField(field)
	switch old := m.Get(field); {
	case field.IsList():
		for i := range old.List().Len() {
			value.List().Append(one(old.List().Get(i)))
		}
	case field.IsMap():
		old.Map().Range(func(key protoreflect.MapKey, v protoreflect.Value) bool {
			value.Map().Set(key, one(v))
			return true
		})
	default:
		value = one(old)
	}
	return value, changed
}

func shallowCopy(m protoreflect.Message) protoreflect.Message {
	out := m.New()
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		out.Set(field, value)
		return true
	})
	out.SetUnknown(m.GetUnknown())
	return out
}

var ways sync.Map // by a message's descriptor

// waysToHolders returns the fields below which there can be a holder, so that lists of parts are never looked at.
func waysToHolders(d protoreflect.MessageDescriptor) []protoreflect.FieldDescriptor {
	if known, ok := ways.Load(d); ok {
		return known.([]protoreflect.FieldDescriptor)
	}
	var fields []protoreflect.FieldDescriptor
	for i := range d.Fields().Len() {
		if field := d.Fields().Get(i); leadsToHolder(field.Message(), map[protoreflect.FullName]bool{}) {
			fields = append(fields, field)
		}
	}
	ways.Store(d, fields)
	return fields
}

func leadsToHolder(d protoreflect.MessageDescriptor, seen map[protoreflect.FullName]bool) bool {
	if d == nil || seen[d.FullName()] {
		return false
	}
	seen[d.FullName()] = true
	for i := range d.Fields().Len() {
		if field := d.Fields().Get(i); field.Name() == secretsField || leadsToHolder(field.Message(), seen) {
			return true
		}
	}
	return false
}
