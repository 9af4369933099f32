// Package credential finds the secrets in the catalog's records, encrypts them for storage, and names those that no key opens.
package credential

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Placeholder stands for a secret in a stored record, and in the catalog for as long as no key opens it.
const Placeholder = "[ENCRYPTED]"

// holder is a message that may hold secrets.
type holder interface {
	proto.Message
	GetSecrets() []*storev1.Secret
}

// place is one text of a holder that may contain a secret, such as a setting's value or a field.
type place struct {
	name, value string
	set         func(string)
	// hide returns a value with Placeholder for its secrets.
	hide func(string) string
	// remark says that the text is only for people to read, and changes independently of the holder's other places.
	remark bool
	// remove, if set, takes the place away when no key opens it.
	remove func()
}

func hideAll(value string) string { return hideAllWith(value, Placeholder) }

func field(name string, value *string, hide func(string) string) place {
	return place{name: name, value: *value, set: func(s string) { *value = s }, hide: hide}
}

// message is the place of an error's text, in which another server may have repeated a secret in any form.
func message(text *string) place {
	p := field("error", text, hideAll)
	p.remark = true
	return p
}

func entries[V string | []byte](m map[string]V, hide func(name, value string) string) (places []place) {
	for _, name := range slices.Sorted(maps.Keys(m)) {
		places = append(places, place{
			name: name, value: string(m[name]), set: func(s string) { m[name] = V(s) },
			hide: func(value string) string { return hide(name, value) },
		})
	}
	return places
}

// placesOf returns all of a holder's texts that may hold a secret, or say where one is sent.
func placesOf(h holder) []place {
	switch h := h.(type) {
	case *storev1.Kafka:
		return entries(h.Settings, hideSetting)
	case *storev1.Lake:
		return entries(h.Settings, hideSetting)
	case *storev1.Publication:
		return append(entries(h.Settings, hideSetting), message(&h.Error))
	case *storev1.Following:
		return []place{message(&h.Error)}
	case *storev1.UpdateMutation:
		return []place{message(&h.Error)}
	case *storev1.Mutation:
		description := field("description", &h.Description, hideDescription)
		description.remark = true
		return []place{description, message(&h.Error)}
	case *storev1.View:
		places := []place{field("query", &h.Query, hideSQL)}
		if d := h.Dictionary; d != nil {
			places = append(places, field("declared", &d.Declared, hideSQL), field("clauses", &d.Clauses, hideSQL))
		}
		return places
	case *storev1.Commands:
		return append(entries(h.Params, hideParameters(h.Sql)), field("sql", &h.Sql, hideSQL))
	case *storev1.ProfileSetting:
		if h.Value != nil && strings.HasPrefix(h.Name, "param_") {
			return []place{field(h.Name, h.Value, hideAll)}
		}
	case *storev1.Session:
		places := entries(h.Params, hideParameters(""))
		for i, p := range places {
			places[i].remove = func() { delete(h.Params, p.name) } // A query would take the placeholder for its value.
		}
		return places
	}
	return nil
}

// hideDescription hides all of one that was cut short, and so may have lost the call that shows a string to be a secret.
func hideDescription(sql string) string {
	if strings.HasSuffix(sql, "…") {
		return Placeholder
	}
	return hideSQL(sql)
}

// secretWords mark the name of a secret setting, but for the switches.
var (
	secretWords = []string{"password", "secret", "access_key", "session_token", "credential", "auth_header"}
	switches    = []string{"vended_credentials", "format_display_secrets_in_show_and_select"}
)

func isSecretSetting(name string) bool {
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) }) &&
		!slices.Contains(switches, name)
}

func hideSetting(name, value string) string {
	switch {
	case isSecretSetting(name):
		return hideAll(value)
	case strings.HasSuffix(name, "url"), strings.HasSuffix(name, "uri"), strings.HasSuffix(name, "endpoint"):
		return hideAddress(value, Placeholder)
	}
	return hideString(value, Placeholder, 0)
}

// hideParameters is hideSetting beside SQL. A parameter may be anything, unless the SQL uses it and has no use for a secret.
func hideParameters(sql string) func(name, value string) string {
	used, takesSecrets := parametersOf(sql)
	return func(name, value string) string {
		if strings.HasPrefix(name, "param_") && (takesSecrets || !used[name]) {
			return hideAll(value)
		}
		return hideSetting(name, value)
	}
}

// parametersOf returns the parameters that SQL uses, and whether it calls a function that takes secrets.
func parametersOf(sql string) (used map[string]bool, takesSecrets bool) {
	t, used := sqltext.Parse(sql), map[string]bool{}
	for i := range t.Len() {
		if t.At(i).Is("{") && t.At(i+2).Is(":") {
			used["param_"+t.At(i+1).Value()] = true
		}
		takesSecrets = takesSecrets || callAt(t, i).takesSecrets
	}
	return used, takesSecrets
}
