package credential

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Missing is the secrets of one owner that no key opens.
type Missing struct {
	// Owner is such as "Kafka table shop.queue".
	Owner string
	Names []string
	// Statement gives them again, once each Placeholder in it is replaced.
	Statement string
	// Beginning, if set, is the start of Statement, which is as much of it as every user may see.
	Beginning string
}

// Explain says what is wrong and what to do, for any user who meets the owner.
func (m *Missing) Explain() string {
	statement := m.Statement
	if m.Beginning != "" {
		statement = m.Beginning + " … (`tidehouse secrets` prints the rest)"
	}
	return fmt.Sprintf("The key that encrypted %s of %s is missing. "+
		"Give metad that key in %s, or give the secrets again, in place of %s: %s",
		strings.Join(m.Names, ", "), m.Owner, KeyEnv, Placeholder, statement)
}

// unopened returns the places, other than remarks, whose secrets are still encrypted.
func unopened(h holder) (places []place) {
	if len(h.GetSecrets()) == 0 {
		return nil
	}
	return slices.DeleteFunc(placesOf(h), func(p place) bool { return p.remark || stored(h, p) == nil })
}

func namesOf(places []place) (names []string) {
	for _, p := range places {
		names = append(names, p.name)
	}
	return names
}

// assignments writes settings as SQL. It never shows a secret that has been decrypted.
func assignments(settings map[string]string, names []string) string {
	var list []string
	for _, name := range names {
		list = append(list, sqltext.BareName(name)+" = "+sqltext.Quote(hideSetting(name, settings[name])))
	}
	return strings.Join(list, ", ")
}

// lakeClauses returns the arguments of a lake's engine, in their brackets, and its settings.
func lakeClauses(settings map[string]string) string {
	rest := maps.Clone(settings)
	var arguments []string
	for _, name := range []string{"url", "access_key_id", "secret_access_key", "session_token"} {
		delete(rest, name)
		if settings[name] != "" {
			arguments = append(arguments, sqltext.Quote(hideSetting(name, settings[name])))
		}
	}
	clauses := "(" + strings.Join(arguments, ", ") + ")"
	if len(rest) > 0 {
		clauses += " SETTINGS " + assignments(rest, slices.Sorted(maps.Keys(rest)))
	}
	return clauses
}

// name writes a name as SQL, in quotes only if it needs them.
func name(parts ...string) string {
	for i, part := range parts {
		parts[i] = sqltext.BareName(part)
	}
	return strings.Join(parts, ".")
}

// OfTable returns what a table, view or dictionary lacks, or nil.
func OfTable(def *storev1.Table) *Missing {
	if places := unopened(def.Kafka); len(places) > 0 {
		return ofSettings("Kafka table", def, def.Kafka.Settings, namesOf(places))
	}
	if places := unopened(def.Lake); len(places) > 0 {
		return ofSettings("Iceberg table", def, def.Lake.Settings, namesOf(places))
	}
	if len(unopened(def.View)) > 0 {
		return ofView(def)
	}
	return nil
}

func ofSettings(kind string, def *storev1.Table, settings map[string]string, names []string) *Missing {
	table := name(def.Database, def.Name)
	statement := "ALTER TABLE " + table + " MODIFY SETTING " + assignments(settings, names)
	return &Missing{Owner: kind + " " + table, Names: names, Statement: statement}
}

func ofView(def *storev1.Table) *Missing {
	view, table := def.View, name(def.Database, def.Name)
	m := &Missing{Owner: "view " + table, Names: []string{"the secrets in the query"}, Beginning: "CREATE OR REPLACE VIEW " + table}
	var rest []string
	add := func(given bool, words ...string) {
		if given {
			rest = append(rest, words...)
		}
	}
	comment := def.Schema.GetComment()
	switch kind := model.KindOf(def); {
	case kind == model.Dictionary:
		m.Owner, m.Beginning = "dictionary "+table, "CREATE OR REPLACE DICTIONARY "+table
		add(true, view.Dictionary.Declared)
		add(comment != "", "COMMENT", sqltext.Quote(comment))
	case kind.IsMaterialized():
		m.Owner, m.Beginning = "materialized view "+table, "ALTER TABLE "+table+" MODIFY QUERY"
		add(true, view.Query)
	default:
		add(def.Schema.GetElements() != "", "("+def.Schema.GetElements()+")")
		add(view.Security == "DEFINER", "DEFINER =", sqltext.Name(view.Definer))
		add(view.Security != "", "SQL SECURITY", view.Security)
		add(comment != "", "COMMENT", sqltext.Quote(comment))
		add(true, "AS", view.Query)
	}
	m.Statement = m.Beginning + " " + strings.Join(rest, " ")
	return m
}

// OfCatalog returns what a database that stands for an Iceberg catalog lacks, or nil. lake is nil for any other.
func OfCatalog(database string, lake *storev1.Lake) *Missing {
	places := unopened(lake)
	if len(places) == 0 {
		return nil
	}
	database = name(database)
	return &Missing{
		Owner: "database " + database, Names: namesOf(places),
		Statement: "DROP DATABASE " + database + "; CREATE DATABASE " + database + " ENGINE = DataLakeCatalog" + lakeClauses(lake.Settings),
	}
}

// OfPublication returns what a publication lacks, or nil.
func OfPublication(p *storev1.Publication) *Missing {
	places := unopened(p)
	if len(places) == 0 {
		return nil
	}
	source := name(p.Source.GetDatabase(), p.Source.GetName())
	if len(p.Except) > 0 {
		except := make([]string, len(p.Except))
		for i, column := range p.Except {
			except[i] = name(column)
		}
		source += " EXCEPT (" + strings.Join(except, ", ") + ")"
	}
	return &Missing{
		Owner: "publication " + name(p.Name), Names: namesOf(places),
		Statement: "CREATE OR REPLACE PUBLICATION " + name(p.Name) + " FOR TABLE " + source + " TO IcebergS3" + lakeClauses(p.Settings),
	}
}

// OfAccount returns the parameters that a user or a role lacks, or nil. The statement replaces all its settings.
func OfAccount(a *storev1.Account) *Missing {
	var names, settings []string
	for _, s := range a.GetSettings() {
		names = append(names, namesOf(unopened(s))...)
		words := []string{name(s.Name)}
		add := func(given bool, more ...string) {
			if given {
				words = append(words, more...)
			}
		}
		add(s.Value != nil, "=", sqltext.Quote(hideParameters("")(s.Name, s.GetValue())))
		add(s.Min != "", "MIN", s.Min)
		add(s.Max != "", "MAX", s.Max)
		add(s.Constant, "CONST")
		add(s.ChangeableInReadonly, "CHANGEABLE_IN_READONLY")
		settings = append(settings, strings.Join(words, " "))
	}
	if len(names) == 0 {
		return nil
	}
	kind := "user"
	if a.Role {
		kind = "role"
	}
	statement := "ALTER " + strings.ToUpper(kind) + " " + name(a.Name) + " SETTINGS " + strings.Join(settings, ", ")
	return &Missing{Owner: kind + " " + name(a.Name), Names: names, Statement: statement}
}

// OfCommands returns what the commands of a table's mutation lack, or nil.
func OfCommands(def *storev1.Table, commands *storev1.Commands) *Missing {
	places := unopened(commands)
	if len(places) == 0 {
		return nil
	}
	used, _ := parametersOf(commands.Sql)
	places = slices.DeleteFunc(places, func(p place) bool { return strings.HasPrefix(p.name, "param_") && !used[p.name] })
	if len(places) == 0 {
		return nil
	}
	table := name(def.Database, def.Name)
	return &Missing{Owner: "a mutation of " + table, Names: namesOf(places), Statement: "ALTER TABLE " + table + " " + hideSQL(commands.Sql)}
}
