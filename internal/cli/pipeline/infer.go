package pipeline

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/sqlclient"
	"github.com/tidehouse/tidehouse/internal/sqltext"
)

const (
	cannotExtractStructure = 636
	// maxNested is the number of places in a column beyond which its keys are taken for data.
	maxNested = 100
)

// field is a column as the engine describes it.
type field struct{ Name, Type string }

// infer returns the columns, and the messages that they were inferred from.
func infer(ctx context.Context, engine sqlclient.Client, f format, messages []message) ([]field, []message, error) {
	fields, err := describe(ctx, engine, f, messages)
	if !sqlclient.HasCode(err, cannotExtractStructure) || len(messages) == 1 {
		return fields, messages, err
	}
	// The engine is stricter than Go's parsers, as with a repeated key. Halving finds the messages that it refuses.
	var accepted []message
	for half := range slices.Chunk(messages, (len(messages)+1)/2) {
		_, kept, err := infer(ctx, engine, f, half)
		if err == nil {
			accepted = append(accepted, kept...)
		} else if !sqlclient.HasCode(err, cannotExtractStructure) {
			return nil, nil, err
		}
	}
	if len(accepted) == 0 {
		return nil, nil, err
	}
	fields, err = describe(ctx, engine, f, accepted)
	return fields, accepted, err
}

func describe(ctx context.Context, engine sqlclient.Client, f format, messages []message) ([]field, error) {
	var data, result strings.Builder
	for _, m := range messages {
		data.WriteString(m.text)
	}
	settings := append(f.settings(),
		"schema_inference_make_columns_nullable = 'auto'",
		"schema_inference_hints = "+sqltext.Quote(hints(messages)),
		"input_format_max_rows_to_read_for_schema_inference = "+strconv.Itoa(data.Len()),
		"print_pretty_type_names = 0",
	)
	query := fmt.Sprintf("DESCRIBE format(%s, %s) SETTINGS %s", f.name, sqltext.Quote(data.String()), strings.Join(settings, ", "))
	engine.Format = "JSON"
	if err := engine.With("max_query_size", strconv.Itoa(len(query)+1<<20)).Run(ctx, query, nil, &result); err != nil {
		return nil, err
	}
	var reply struct{ Data []field }
	if err := json.Unmarshal([]byte(result.String()), &reply); err != nil {
		return nil, fmt.Errorf("read the answer to DESCRIBE: %w", err)
	}
	return reply.Data, nil
}

// settings are the same for the sample and for the topic, so that both are read alike.
func (f format) settings() []string {
	settings := []string{"date_time_input_format = 'best_effort'"}
	if f.name == "CSV" {
		settings = append(settings, "input_format_csv_detect_header = 0")
	}
	if f.delimiter != 0 && f.delimiter != ',' {
		settings = append(settings, "format_csv_delimiter = "+sqltext.Quote(string(f.delimiter)))
	}
	if f.delimiter == '\t' {
		settings = append(settings, "input_format_csv_allow_whitespace_or_tab_as_delimiter = 1")
	}
	return settings
}

var leadingZero = regexp.MustCompile(`^0\d`)

// hints settles the columns for which the engine would find no type, or one that loses data.
func hints(messages []message) string {
	types, places := map[string]string{}, map[string]int{}
	s := surveyOf(messages)
	for at := range s {
		if places[at.column]++; places[at.column] > maxNested && s[place{column: at.column}][object] > 0 {
			types[at.column] = "JSON"
		}
	}
	for at, kinds := range s {
		clash := len(kinds) > 1 && kinds[array]+kinds[object] > 0 && types[at.column] == ""
		if clash || (len(kinds) > 1 && at.path == "") {
			types[at.column] = "String"
		}
	}
	for _, m := range messages {
		for _, r := range m.rows {
			for name, value := range r {
				if n, ok := value.(json.Number); ok && leadingZero.MatchString(n.String()) {
					types[name] = "String"
				}
			}
		}
	}
	delete(types, "") // The engine skips such a key.
	var list []string
	for _, name := range slices.Sorted(maps.Keys(types)) {
		list = append(list, sqltext.Name(name)+" "+types[name])
	}
	return strings.Join(list, ", ")
}
