package operate

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

const monitoringDir = Checkout + "/deploy/monitoring/"

// promQuery is an expression of an alert or a panel, and the text that shows its labels.
type promQuery struct{ name, expr, template, runbook string }

func readText(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Check(t, err)
	return string(text)
}

func alertQueries(t testing.TB) (list []promQuery) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations map[string]string
			}
		}
	}
	Check(t, yaml.Unmarshal([]byte(readText(t, monitoringDir+"alerts.yml")), &file))
	for _, r := range file.Groups[0].Rules {
		list = append(list, promQuery{r.Alert, r.Expr, r.Annotations["summary"], r.Annotations["runbook_url"]})
	}
	return list
}

func panelQueries(t testing.TB) (list []promQuery) {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	Check(t, json.Unmarshal([]byte(readText(t, monitoringDir+"dashboard.json")), &dashboard))
	for _, p := range dashboard.Panels {
		for _, target := range p.Targets {
			list = append(list, promQuery{name: p.Title, expr: strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"), template: target.LegendFormat})
		}
	}
	return list
}

var (
	promGrouping = regexp.MustCompile(`\b(by|on) \(([^)]*)\)`)
	promOther    = regexp.MustCompile(`\[\w+\]|\b(and|or|unless)\b|\w+ *\(`) // ranges, operators and functions
	promSelector = regexp.MustCompile(`\b([a-zA-Z_]\w*)(\{[^}]*\})?`)
	promMatcher  = regexp.MustCompile(`(\w+)([=!~]+)"([^"]*)"`)
	promShown    = regexp.MustCompile(`\{\{(?: \$labels\.)?(\w+)`)
	promSum      = regexp.MustCompile(`^(histogram_quantile\([\d.]+, )?(sum|max|absent)\b`)
)

// faults lists the metrics, labels and values that a query uses and no process exports.
func (q promQuery) faults(exported Scrape) (faults []string) {
	var grouped, shown []string
	for _, m := range promGrouping.FindAllStringSubmatch(q.expr, -1) {
		grouped = append(grouped, strings.Split(m[2], ", ")...)
	}
	for _, m := range promShown.FindAllStringSubmatch(q.template, -1) {
		if shown = append(shown, m[1]); promSum.MatchString(q.expr) && !slices.Contains(grouped, m[1]) {
			faults = append(faults, "its result has no label "+m[1])
		}
	}
	selectors := promSelector.FindAllStringSubmatch(promOther.ReplaceAllString(promGrouping.ReplaceAllString(q.expr, ""), " "), -1)
	if len(selectors) == 0 {
		faults = append(faults, "it uses no metric")
	}
	for _, s := range selectors {
		wanted := []string{""}
		for _, label := range slices.Concat(grouped, shown) {
			wanted = append(wanted, label+"=")
		}
		for _, m := range promMatcher.FindAllStringSubmatch(s[2], -1) {
			if m[2] != "=" {
				m[0] = m[1] + "="
			}
			wanted = append(wanted, m[0])
		}
		for _, label := range wanted {
			if len(exported.Find(s[1], label)) == 0 {
				faults = append(faults, fmt.Sprintf("no process exports %s{%s}", s[1], label))
				break
			}
		}
	}
	return faults
}

func TestDashboardAndAlertsUseOnlyWhatIsExported(t *testing.T) {
	t.Parallel()
	exported := MetricsOf(t, watchedCluster(t))
	for _, q := range slices.Concat(alertQueries(t), panelQueries(t)) {
		for _, fault := range q.faults(exported) {
			t.Errorf("%s: %s", q.name, fault)
		}
	}
	for _, wrong := range []promQuery{
		{expr: "rate(tidehouse_statement_total[1m])"},
		{expr: `tidehouse_nodes{state="asleep"}`},
		{expr: `tidehouse_nodes{status!="ready"}`},
		{expr: "sum by (kind) (tidehouse_nodes)"},
		{expr: "tidehouse_parts", template: "{{table}}"},
		{expr: "sum(tidehouse_nodes)", template: "{{ $labels.group }}"},
	} {
		if len(wrong.faults(exported)) == 0 {
			t.Errorf("the check lets %+v pass", wrong)
		}
	}
	manual := readText(t, Checkout+"/docs/monitoring.md")
	for _, s := range exported {
		name, own := strings.CutPrefix(regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(s.Name, ""), "tidehouse_")
		if own && !strings.Contains(manual, "`"+name+"`") {
			t.Fatalf("docs/monitoring.md does not list %s", s.Name)
		}
	}
}

func TestEachAlertLinksToARunbook(t *testing.T) {
	sections := map[string]string{}
	for _, section := range strings.Split(readText(t, Checkout+"/docs/runbooks.md"), "\n## ")[1:] {
		heading, text, _ := strings.Cut(section, "\n")
		sections[strings.ToLower(strings.ReplaceAll(heading, " ", "-"))] = text
	}
	for _, alert := range alertQueries(t) {
		if _, anchor, _ := strings.Cut(alert.runbook, "/docs/runbooks.md#"); !strings.Contains(sections[anchor], "`"+alert.name+"`") {
			t.Errorf("%s links to %q, which is no section about it", alert.name, alert.runbook)
		}
	}
}

func TestLongPromtoolAcceptsRulesPanelsAndMetrics(t *testing.T) {
	SkipUnlessLong(t)
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not on PATH; Debian's package prometheus has it")
	}
	rules := "groups:\n- name: panels\n  rules:\n"
	for i, q := range panelQueries(t) {
		rules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, q.expr)
	}
	panels := filepath.Join(t.TempDir(), "panels.yml")
	Check(t, os.WriteFile(panels, []byte(rules), 0o600))
	_, exported := HTTPGet(t, watchedCluster(t).Metrics+"/metrics", "")
	for _, args := range [][]string{
		{"check", "rules", monitoringDir + "alerts.yml", panels}, {"test", "rules", monitoringDir + "alerts_test.yml"}, {"check", "metrics"},
	} {
		cmd := exec.CommandContext(t.Context(), "promtool", args...)
		cmd.Stdin = strings.NewReader(exported)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}
