package insert

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestWhichRefusalsAreCuredByConvertingParts(t *testing.T) {
	first := []*storev1.Op{
		{Kind: &storev1.Op_UseToken{UseToken: &storev1.UseToken{}}},
		model.AlterStep(table("t")),
		model.AdvanceStep(&storev1.AdvanceCursors{}),
		model.MoveStep(&storev1.MoveParts{}),
		{Kind: &storev1.Op_UseContent{UseContent: &storev1.UseContent{}}},
	}
	for name, c := range map[string]struct {
		refusal refusal
		want    bool
	}{
		"a success":                   {refusalOf(nil), false},
		"no refusal of metad's":       {refusalOf(io.EOF), false},
		"a duplicate":                 {refusal{step: 0}, false},
		"the parts are outdated":      {refusal{outdated: true, step: 5}, true},
		"the token's table is busy":   {refusal{outdated: true, step: 0}, true},
		"the reason was lost":         {refusal{outdated: true, step: -1}, true},
		"the caller's own definition": {refusal{outdated: true, step: 1}, false},
		"a conflict":                  {refusal{outdated: true, conflict: true, step: 5}, false},
		"a cursor":                    {refusal{outdated: true, step: 2}, false},
		"replayed dead letters":       {refusal{outdated: true, step: 3}, false},
		"a comparing table is busy":   {refusal{outdated: true, step: 4}, true},
	} {
		if got := c.refusal.curedByConverting(first); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestConversionsAfterTheCatalogHasMovedOn(t *testing.T) {
	at := func(name string, version, fedFrom uint64) *storev1.Table {
		def := table(name)
		def.SchemaVersion, def.FedFrom = version, fedFrom
		return def
	}
	some := partsIn("all")
	for name, c := range map[string]struct {
		inT, inU []*storev1.Part
		now      []*storev1.Table
		want     string
		code     cherr.Code
	}{
		"both have parts":                 {inT: some, inU: some, now: []*storev1.Table{at("t", 3, 0), at("u", 2, 0)}, want: "0:t@3 1:u@2 "},
		"one has none":                    {inU: some, now: []*storev1.Table{at("t", 3, 0), at("u", 4, 0)}, want: "1:u@4 "},
		"a target without parts is gone":  {inT: some, now: []*storev1.Table{at("t", 3, 0)}, want: "0:t@3 "},
		"a target with parts is gone":     {inT: some, inU: some, now: []*storev1.Table{at("t", 3, 0)}, code: cherr.UnknownTable},
		"the named table is gone":         {inU: some, now: []*storev1.Table{at("u", 2, 0)}, code: cherr.UnknownTable},
		"a view was populated meanwhile":  {inT: some, now: []*storev1.Table{at("t", 3, 3)}, code: cherr.Aborted},
		"a view was populated beforehand": {inT: some, now: []*storev1.Table{at("t", 3, 2)}, want: "0:t@3 "},
	} {
		upload := &Upload{}
		upload.Add(at("t", 2, 0), c.inT)
		upload.Add(at("u", 2, 0), c.inU)
		conversions, err := upload.conversions(metatest.Head(c.now...))
		got := ""
		for _, conversion := range conversions {
			got += fmt.Sprintf("%d:%s@%d ", conversion.table, conversion.to.Name, conversion.to.SchemaVersion)
		}
		if got != c.want || codeOf(err) != c.code || errors.Is(err, scope.ErrRace) != (c.code == cherr.Aborted) {
			t.Errorf("%s: got %q and %v, want %q and code %d", name, got, err, c.want, c.code)
		}
	}
}
