package stage

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Function is what the engine says of one of its functions.
type Function struct {
	// Name is the proper one, also for an alias.
	Name      string
	Aggregate bool
}

// Functions are all that a query can call.
type Functions struct {
	// Builtin has the engine's, by each of their names in lower case.
	Builtin map[string]Function
	// Defined has the lambda of each SQL function, by its name.
	Defined map[string]string
	// Volatile has, in lower case, the names of those of either kind that are not deterministic.
	Volatile map[string]bool
}

func words(text string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(text) {
		set[word] = true
	}
	return set
}

// mergeable have states that were seen to survive being sent and merged. The generated queries of e2e compare
// each with one server. Of those whose result depends on the order of the rows, only the everyday ones are here.
var mergeable = words(`
	count sum sumCount sumKahan sumWithOverflow avg avgWeighted min max argMin argMax argAndMin argAndMax
	any anyLast any_respect_nulls anyLast_respect_nulls topK topKWeighted
	uniq uniqCombined uniqCombined64 uniqExact uniqHLL12 uniqUpTo
	groupArray groupArrayIntersect groupArraySorted groupConcat groupUniqArray
	groupBitAnd groupBitOr groupBitXor groupBitmap
	maxMappedArrays minMappedArrays sumMappedArrays sumMapFiltered sumMapFilteredWithOverflow sumMapWithOverflow
	quantile quantileBFloat16 quantileBFloat16Weighted quantileDD quantileExact quantileExactExclusive
	quantileExactHigh quantileExactInclusive quantileExactLow quantileExactWeighted quantileExactWeightedInterpolated
	quantileInterpolatedWeighted quantileTDigest quantileTDigestWeighted quantileTiming quantileTimingWeighted
	quantiles quantilesBFloat16 quantilesBFloat16Weighted quantilesDD quantilesExact quantilesExactExclusive
	quantilesExactHigh quantilesExactInclusive quantilesExactLow quantilesExactWeighted quantilesExactWeightedInterpolated
	quantilesInterpolatedWeighted quantilesTDigest quantilesTDigestWeighted quantilesTiming quantilesTimingWeighted
	corr covarPop covarSamp stddevPop stddevSamp varPop varSamp skewPop skewSamp kurtPop kurtSamp entropy simpleLinearRegression
	retention sequenceCount sequenceMatch windowFunnel intervalLengthSum maxIntersections
	distinctDynamicTypes distinctJSONPaths distinctJSONPathsAndTypes`)

// Combinators are suffixes that make one aggregate function of another. SimpleState must be tried before State.
var (
	mergeableCombinators = []string{"If", "Array", "Map", "ForEach", "Distinct", "OrNull", "OrDefault", "SimpleState", "State", "Merge"}
	allCombinators       = append([]string{"Resample", "ArgMin", "ArgMax", "Tuple"}, mergeableCombinators...)
)

// versionDropping matches the name of a function over maps with a combinator that is not known to keep its state's version.
var versionDropping = regexp.MustCompile(`OrNull|OrDefault|Distinct|ForEach|Array([^s]|$)|Map.*Map`)

// maxCombinators bounds the search for the function under a long name. A name with more is not taken to be mergeable.
const maxCombinators = 8

// aggregateName is the name of an aggregate function, taken apart.
type aggregateName struct {
	// base is the proper name of the function, and combinators what follows it.
	base, combinators string
	// mergeable says that its states can be sent to another node and merged there.
	mergeable bool
}

func (n aggregateName) String() string { return n.base + n.combinators }

// aggregate reads the name of an aggregate function, with any combinators.
func (f *Functions) aggregate(name string) (n aggregateName, is bool) {
	// The states of sumMap and its kin have versions, and some combinators send the oldest, which has narrower numbers.
	n.mergeable = !strings.Contains(name, "Map") || !versionDropping.MatchString(name)
	for depth := range maxCombinators {
		known, found := f.Builtin[strings.ToLower(name)]
		if known.Aggregate {
			n.base, n.mergeable = known.Name, n.mergeable && mergeable[known.Name]
			return n, true
		}
		i := slices.IndexFunc(allCombinators, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
		if i < 0 || found && depth == 0 {
			return aggregateName{}, false
		}
		name, n.combinators = strings.TrimSuffix(name, allCombinators[i]), allCombinators[i]+n.combinators
		n.mergeable = n.mergeable && slices.Contains(mergeableCombinators, allCombinators[i])
	}
	return aggregateName{base: name, combinators: n.combinators}, true
}

// growingStates matches the aggregate functions whose states grow with the rows that they have seen.
var growingStates = regexp.MustCompile(`^(uniqExact|groupArray|groupUniqArray|groupBitmap|groupConcat|quantiles?Exact|windowFunnel|` +
	`sequence|entropy|intervalLengthSum|maxIntersections)|Distinct`)

// blockAggregates depend on the order of their rows or on their blocks, even where one server has just one way to read those.
var blockAggregates = words(`estimateCompressionRatio studentTTestOneSample aggThrow flameGraph MVTEncode
	stochasticLinearRegression stochasticLogisticRegression`)

// exactAggregates give one result, in whatever order they see the rows.
var exactAggregates = words("count min max uniqExact groupBitAnd groupBitOr groupBitXor")

// A sensitivity is what a function's value depends on besides its arguments. They are in the order of how much they hinder.
type sensitivity uint8

const (
	// steady functions give the same on any node.
	steady sensitivity = iota
	// random functions give a new value for each row, wherever that row is.
	random
	// ofNode is for those that depend on the node or the moment.
	ofNode
	// ofBlocks is for those that depend on the order of the rows, or on how they are cut into blocks.
	ofBlocks
)

// These are in lower case. The engine marks them all as not deterministic.
var (
	steadyFunctions = words("arrayjoin unnest version")
	randomFunctions = regexp.MustCompile(`^(rand(32|64|canonical|uniform|normal|lognormal|exponential|binomial|negativebinomial|poisson|` +
		`bernoulli|chisquared|studentt|fisherf)?|random(string|stringutf8|fixedstring|printableascii)|generateuuidv4)$`)
	blockFunctions = words(`blocknumber blocksize blockserializedsize rownumberinblock rownumberinallblocks neighbor runningaccumulate
		runningconcurrency runningdifference runningdifferencestartingwithfirstvalue lowcardinalityindices lowcardinalitykeys`)
)

// sensitivityOf classes a function that is no aggregate.
func (f *Functions) sensitivityOf(name string) sensitivity {
	lower := strings.ToLower(name)
	switch {
	case blockFunctions[lower], f.hidesRows(name, map[string]bool{}):
		return ofBlocks
	case !f.Volatile[lower], steadyFunctions[lower], resolve.IsRewritten(name):
		return steady
	case randomFunctions.MatchString(lower):
		return random
	}
	return ofNode
}

// hidesRows reports whether a SQL function calls, directly or not, anything that combines or multiplies rows.
func (f *Functions) hidesRows(name string, seen map[string]bool) bool {
	if f.Defined[name] == "" || seen[name] {
		return false
	}
	seen[name] = true
	t := sqltext.Parse(f.Defined[name])
	for i := range t.Len() {
		if !t.At(i).IsName() || !t.At(i+1).Is("(") {
			continue
		}
		called := t.At(i).Value()
		if _, aggregates := f.aggregate(called); aggregates || multipliesRows(called) || blockFunctions[strings.ToLower(called)] ||
			f.hidesRows(called, seen) {
			return true
		}
	}
	return false
}

func multipliesRows(function string) bool {
	return strings.EqualFold(function, "arrayJoin") || strings.EqualFold(function, "unnest")
}

// Volatile reports whether the query, or one inside it, may give another answer over the same tables.
func Volatile(q *resolve.Query, volatile map[string]bool) bool {
	for i, t := 0, q.Tokens(); i < t.Len(); i++ {
		name := t.At(i).Value()
		if t.At(i+1).Is("(") && (volatile[strings.ToLower(name)] || strings.EqualFold(name, "generateRandom")) &&
			!resolve.IsRewritten(name) {
			return true
		}
	}
	return q.Outside || slices.ContainsFunc(q.Sources, func(s resolve.Source) bool { return s.Inner != nil && Volatile(s.Inner, volatile) })
}
