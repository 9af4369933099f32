package sql

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

// aggregateCalls says how to call the engine's aggregate functions over the table typed: "(parameters)(arguments)", with
// the arguments parted by semicolons. X stands for a number of any type. A function whose result depends on the order of
// the rows gets only k, which is also the key of every grouping.
var aggregateCalls = byName(map[string]string{
	"(X)": `sum sumCount sumKahan sumWithOverflow avg entropy skewPop skewSamp kurtPop kurtSamp stddevPop stddevSamp varPop varSamp
		stddevPopStable stddevSampStable varPopStable varSampStable nothing nothingNull nothingUInt64`,
	"(ANY)":     "count min max uniq uniqCombined uniqCombined64 uniqExact uniqHLL12 singleValueOrNull",
	"(3)(ANY)":  "uniqUpTo groupArraySorted",
	"(ANY; id)": "argMin argMax argAndMin argAndMax",
	"(k)": `any anyHeavy anyLast any_respect_nulls anyLast_respect_nulls deltaSum groupArray groupArrayMovingAvg groupArrayMovingSum
		groupConcat groupUniqArray topK approx_top_k`,
	"(3)(k)":                      "groupArrayLast groupArraySample histogram",
	"('TSV')(k)":                  "groupFormat",
	"(k; id)":                     "topKWeighted approx_top_sum deltaSumTimestamp",
	"(v)":                         "groupBitAnd groupBitOr groupBitXor groupBitmap",
	"(tags)":                      "groupArrayIntersect",
	"(tags; tags)":                "maxMappedArrays minMappedArrays sumMappedArrays sumMapWithOverflow",
	"(v; id)":                     "avgWeighted groupArrayInsertAt contingency cramersV cramersVBiasCorrected theilsU rankCorr",
	"(id; v)":                     "boundingRatio simpleLinearRegression corrMatrix covarPopMatrix covarSampMatrix",
	"(X; id)":                     "corr covarPop covarSamp corrStable covarPopStable covarSampStable",
	"(v; id % 2)":                 "analysisOfVariance kolmogorovSmirnovTest mannWhitneyUTest studentTTest welchTTest",
	"(v > 30; id % 3 = 1)":        "retention categoricalInformationValue",
	"(id * 2; id * 2 + 5)":        "intervalLengthSum maxIntersections maxIntersectionsPosition",
	"(bitmapBuild(tags))":         "groupBitmapAnd groupBitmapOr groupBitmapXor",
	"(doc)":                       "distinctJSONPaths distinctJSONPathsAndTypes",
	"(dyn)":                       "distinctDynamicTypes",
	"(5)(v; id)":                  "exponentialMovingAverage",
	"(4)(id; v)":                  "largestTriangleThreeBuckets",
	"(9)(id; v)":                  "sparkbar",
	"(1.0, 1.0, 0.95)(v; id % 2)": "meanZTest",
	"([1, 2])(tags; tags)":        "sumMapFiltered sumMapFilteredWithOverflow",
	"(0.01, 0.5)(v)":              "quantileDD quantilesDD",
	"(10000, 0.5)(k)":             "quantileGK quantilesGK",
	"(0.5)(toFloat64(id); id)":    "quantilePrometheusHistogram quantilesPrometheusHistogram",
	"(0.3)(X)": `quantile quantileExact quantileExactHigh quantileExactLow
		quantiles quantilesExact quantilesExactHigh quantilesExactLow`,
	"(0.7)(v)": `quantileBFloat16 quantileExactExclusive quantileExactInclusive quantileTDigest quantileTiming
		quantilesBFloat16 quantilesExactExclusive quantilesExactInclusive quantilesTDigest quantilesTiming`,
	"(0.5)(v; id + 1)": `quantileBFloat16Weighted quantileDeterministic quantileExactWeighted quantileExactWeightedInterpolated
		quantileInterpolatedWeighted quantileTimingWeighted quantilesBFloat16Weighted quantilesDeterministic quantilesExactWeighted
		quantilesExactWeightedInterpolated quantilesInterpolatedWeighted quantilesTimingWeighted`,
	"(0.5)(k; id + 1)":                    "quantileTDigestWeighted quantilesTDigestWeighted",
	"(40000)(utc; v > 50; v < 50)":        "windowFunnel",
	"('(?1).*(?2)')(utc; v > 50; v < 30)": "sequenceCount sequenceMatch sequenceMatchEvents",
	"(toUInt32(id); v)":                   "groupNumericIndexedVector",
})

// windowCalls has the arguments of those that work only over a window.
var windowCalls = byName(map[string]string{
	"()": "cume_dist denseRank percentRank rank row_number", "(v)": "lag lagInFrame lead leadInFrame", "(v, 2)": "nth_value", "(3)": "ntile",
	"(9)(v, id)": "exponentialTimeDecayedAvg exponentialTimeDecayedMax exponentialTimeDecayedSum", "(9)(id)": "exponentialTimeDecayedCount",
	"(v, utc)": "nonNegativeDerivative",
})

// excusedAggregates are not generated, for these reasons. None of them is spread.
var excusedAggregates = byName(map[string]string{
	"it measures the blocks that it gets":                             "estimateCompressionRatio",
	"one server's own answer depends on the order in which it merges": "studentTTestOneSample",
	"it fails at random, on purpose":                                  "aggThrow",
	"it needs allow_introspection_functions":                          "flameGraph",
	"its bytes depend on the order of the rows":                       "MVTEncode",
	"it learns from the rows in the order it got":                     "stochasticLinearRegression stochasticLogisticRegression",
	"it needs an experimental setting": `sequenceNextNode timeSeriesChangesToGrid timeSeriesDeltaToGrid
		timeSeriesDerivToGrid timeSeriesGroupArray timeSeriesIncreaseToGrid timeSeriesInstantDeltaToGrid timeSeriesInstantRateToGrid
		timeSeriesLastTwoSamples timeSeriesPredictLinearToGrid timeSeriesRateToGrid timeSeriesResampleToGridWithStaleness timeSeriesResetsToGrid`,
})

// byName turns lists of names into a map from each name to the key of its list.
func byName(lists map[string]string) map[string]string {
	values := map[string]string{}
	for value, names := range lists {
		for name := range strings.FieldsSeq(names) {
			values[name] = value
		}
	}
	return values
}

var (
	aggregateNames = slices.Sorted(maps.Keys(aggregateCalls))
	windowNames    = slices.Sorted(maps.Keys(windowCalls))
	// combinators are all that a query can write.
	combinators = []string{
		"ArgMax", "ArgMin", "Array", "Distinct", "ForEach", "If", "Map", "Merge", "OrDefault", "OrNull", "Resample", "SimpleState", "State",
		"Tuple",
	}
)

// aggregateCall is a call of an aggregate function.
type aggregateCall struct {
	name                  string
	parameters, arguments []string
}

func (c aggregateCall) String() string {
	if len(c.parameters) == 0 {
		return c.name + "(" + strings.Join(c.arguments, ", ") + ")"
	}
	return c.name + "(" + strings.Join(c.parameters, ", ") + ")(" + strings.Join(c.arguments, ", ") + ")"
}

// callOf returns a call of a function without combinators, and whether its rows must be grouped by k.
func (m queryMaker) callOf(name string) (c aggregateCall, byKey bool) {
	c.name = name
	text := aggregateCalls[name]
	arguments := text[1 : len(text)-1]
	if parameters, rest, found := strings.Cut(arguments, ")("); found {
		c.parameters, arguments = []string{parameters}, rest
	}
	c.arguments = strings.Split(arguments, "; ")
	switch c.arguments[0] {
	case "X":
		c.arguments[0] = m.of("v", "n", "f", "k")
	case "ANY":
		c.arguments[0] = m.of("v", "n", "f", "k", "s", "lc", "day", "berlin", "ms", "price", "huge", "uuid", "ip", "kind", "code", "flag")
	}
	return c, strings.Contains(text, "(k")
}

// combined adds a combinator that keeps the call a single one.
func (m queryMaker) combined(c aggregateCall, combinator string) aggregateCall {
	c.name += combinator
	c.arguments = slices.Clone(c.arguments)
	wrap := map[string]string{"Array": "[@, @]", "ForEach": "[@]", "Map": "map(s, @)", "Tuple": "tuple(@)"}[combinator]
	for i := 0; wrap != "" && i < len(c.arguments); i++ {
		c.arguments[i] = strings.ReplaceAll(wrap, "@", c.arguments[i])
	}
	switch combinator {
	case "If":
		c.arguments = append(c.arguments, m.of("v > 40", "id % 3 = 0", "id = 7", "v < 0", "n > 2"))
	case "ArgMin", "ArgMax":
		c.arguments = append(c.arguments, "id % 4")
	case "Resample":
		c.parameters, c.arguments = append(slices.Clone(c.parameters), "0, 3, 1"), append(c.arguments, "id % 4")
	}
	return c
}

// aggregateQuery calls a function with a combinator, or with none.
func (m queryMaker) aggregateQuery(name, combinator string) string {
	c, byKey := m.callOf(name)
	// In turn: all nodes have rows, one has, none has.
	from := " FROM " + m.of("typed", "typed", "typed_view") + m.of("", "", " WHERE v > 20", " WHERE id % 3 = 1", " WHERE id = 5",
		" WHERE v < 0")
	key, grouping := "", ""
	if byKey || m.IntN(2) == 0 {
		key, grouping = "k, ", " GROUP BY k ORDER BY k"
	}
	if !byKey && key != "" && m.IntN(4) == 0 {
		grouping = " GROUP BY k WITH TOTALS ORDER BY k"
	}
	if combinator != "" && combinator != "If" && m.IntN(4) == 0 {
		c = m.combined(c, m.of("OrNull", "OrDefault"))
	}
	value := m.combined(c, combinator).String()
	switch combinator {
	case "State":
		value = "finalizeAggregation(" + value + ")"
	case "Merge":
		from = " FROM (SELECT k, " + m.combined(c, "State").String() + " AS state" + from + " GROUP BY k, id % 2)"
		value = aggregateCall{c.name + "Merge", c.parameters, []string{"state"}}.String()
	}
	if name == "groupArrayIntersect" || name == "groupNumericIndexedVector" { // The order of their elements is not defined.
		value = "arraySort(extractAll(toString(" + value + "), '[0-9]+'))"
	}
	return "SELECT " + key + value + from + grouping
}

func (m queryMaker) anyAggregate() string {
	return m.aggregateQuery(m.of(aggregateNames...), m.maybe(m.of(combinators...)))
}

// collected has the everyday functions that gather values in any order, and the other spellings of combinators.
func (m queryMaker) collected() string {
	column := m.of("v", "n", "s", "lc", "day", "berlin", "ms", "price", "uuid", "kind", "tags")
	return "SELECT s, " + m.of(
		"arraySort(groupArray("+column+"))", "arraySort(groupUniqArray("+column+"))", "arraySort(topK(100)("+column+"))",
		"arraySort(groupArray(DISTINCT "+column+"))", "count(DISTINCT "+column+")", "sum(DISTINCT v)", "max("+column+") FILTER (WHERE v > 30)",
		"median(v)", "any(s) RESPECT NULLS", "arraySort(groupArrayArray(tags))", "sumMap(pairs)", "COLUMNS('^(v|k)$') APPLY "+m.of("max",
			"singleValueOrNull"),
	) + " FROM typed" + m.of("", " WHERE id % 3 = 1", " WHERE id = 5") + " GROUP BY s"
}

func (m queryMaker) windowFunction(name string) string {
	return "SELECT id, " + name + windowCalls[name] + " OVER (" + m.maybe("PARTITION BY k ") + "ORDER BY id) FROM " + m.of("typed",
		"typed_view") + " ORDER BY id"
}

func TestEveryAggregateFunctionGivesOneServersAnswer(t *testing.T) {
	t.Parallel()
	s, plain := sampleSeed(t), Reference(t)
	r := newComparison(t, s, plain, SpreadCluster(t), typedTables)
	for name := range strings.FieldsSeq(Run(t, plain, "SELECT name FROM system.functions WHERE is_aggregate AND alias_to = ''")) {
		if aggregateCalls[name] == "" && windowCalls[name] == "" && excusedAggregates[name] == "" {
			t.Errorf("the aggregate function %s is neither generated nor excused", name)
		}
	}
	WantResult(t, plain, "SELECT name FROM system.aggregate_function_combinators WHERE NOT is_internal ORDER BY name",
		strings.Join(combinators, "\n"))
	m := r.maker(rand.NewPCG(s, 0))
	mustSucceed := func(what, sql string) {
		if !r.compare(what, m.request(sql)) {
			t.Errorf("one server cannot run %s", sql)
		}
	}
	for _, name := range aggregateNames {
		c, _ := m.callOf(name)
		value := c.String()
		if name == "groupArrayIntersect" || name == "groupNumericIndexedVector" {
			value = "length(toString(" + value + ")) > 0"
		}
		mustSucceed(name, fmt.Sprintf("SELECT k, %s FROM typed GROUP BY k ORDER BY k", value))
		r.compare(name, m.request(m.aggregateQuery(name, m.of(combinators...))))
	}
	for _, combinator := range combinators {
		r.compare(combinator, m.request(m.aggregateQuery("sum", combinator)))
	}
	for _, name := range windowNames {
		mustSucceed(name, m.windowFunction(name))
	}
	for _, name := range slices.Sorted(maps.Keys(excusedAggregates)) {
		reply := Do(t, r.nodes[0].In(r.database), m.request("SELECT "+name+"(v) FROM typed"))
		if reply.Nodes() > 1 {
			t.Errorf("%s is spread, although it is not compared: %s", name, excusedAggregates[name])
		}
	}
	r.finish(0.7, 0.4)
}
