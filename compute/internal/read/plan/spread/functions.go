package spread

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
)

// Function is what the engine says of one of its functions.
type Function struct {
	// Name is the proper one, also for an alias.
	Name     string
	Category string
	// HigherOrder says that it may take a lambda.
	Aggregate, HigherOrder bool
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

type nameSet map[string]bool

// add reports whether the name is new.
func (s *nameSet) add(name string) bool {
	if *s == nil {
		*s = nameSet{}
	}
	had := (*s)[name]
	(*s)[name] = true
	return !had
}

func words(text string) nameSet {
	s := nameSet{}
	for word := range strings.FieldsSeq(text) {
		s.add(word)
	}
	return s
}

// spreadAggregates have states that were seen to survive being sent and merged. The generated queries of e2e compare
// each with one server. Of those whose result depends on the order of the rows, only the everyday ones are here.
var spreadAggregates = words(`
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
	spreadCombinators = []string{"If", "Array", "Map", "ForEach", "Distinct", "OrNull", "OrDefault", "SimpleState", "State", "Merge"}
	allCombinators    = append([]string{"Resample", "ArgMin", "ArgMax", "Tuple"}, spreadCombinators...)
)

// versionDropping matches the name of a function over maps with a combinator that is not known to keep its state's version.
var versionDropping = regexp.MustCompile(`OrNull|OrDefault|Distinct|ForEach|Array([^s]|$)|Map.*Map`)

// maxCombinators bounds the search for the function under a long name. A name with more keeps its query on one node.
const maxCombinators = 8

// aggregate reports whether a name is that of an aggregate function, with any combinators, and whether that may be spread.
func (f *Functions) aggregate(name string) (is, spread bool) {
	// The states of sumMap and its kin have versions, and some combinators send the oldest, which has narrower numbers.
	spread = !strings.Contains(name, "Map") || !versionDropping.MatchString(name)
	for depth := range maxCombinators {
		known, found := f.Builtin[strings.ToLower(name)]
		if known.Aggregate {
			return true, spread && spreadAggregates[known.Name]
		}
		i := slices.IndexFunc(allCombinators, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
		if i < 0 || found && depth == 0 {
			return false, false
		}
		name, spread = strings.TrimSuffix(name, allCombinators[i]), spread && slices.Contains(spreadCombinators, allCombinators[i])
	}
	return true, false
}

// plainCategories hold the engine's functions that make no constant of a type that their arguments lack, other than
// numbers, strings, addresses and collections of those. resultOf has the exceptions.
var plainCategories = []string{
	"Arithmetic", "Arrays", "Bit", "Bitmap", "Comparison", "Conditional", "Distance", "Encoding", "Encryption", "Hash", "IP Address",
	"JSON", "Logical", "Map", "Mathematical", "Null", "Rounding", "String", "String Replacement", "String Search", "String Splitting",
	"Tuple", "Type Conversion", "URL", "UUID",
}

// plainFunctions are the same, from other categories. The first lines take times, and give numbers or strings.
var plainFunctions = words(`
	age dateDiff dateName formatDateTime formatDateTimeInJodaSyntax monthName timeDiff timezoneOffset toDayOfMonth toDayOfWeek
	toDayOfYear toDaysInMonth toHour toISOWeek toISOYear toMillisecond toMinute toMonth toQuarter toRelativeDayNum toRelativeHourNum
	toRelativeMinuteNum toRelativeMonthNum toRelativeSecondNum toRelativeWeekNum toRelativeYearNum toSecond toUnixTimestamp
	toUnixTimestamp64Micro toUnixTimestamp64Milli toUnixTimestamp64Nano toUnixTimestamp64Second toWeek toYYYYMM toYYYYMMDD
	toYYYYMMDDhhmmss toYear toYearWeek timezoneOf
	bar caseWithExpression countDigits finalizeAggregation formatReadableDecimalSize formatReadableQuantity formatReadableSize
	formatReadableTimeDelta getSubcolumn identity ignore materialize MACNumToString MACStringToNum normalizeQuery normalizedQueryHash
	parseReadableSize parseTimeDelta sleep sleepEachRow throwIf toTypeName transform variantElement variantType version visibleWidth
	geoDistance geoToH3 geohashEncode greatCircleAngle greatCircleDistance pointInEllipses pointInPolygon`)

// rowCategories hold other functions whose result depends only on their arguments in one row.
var rowCategories = []string{"Dates and Times", "Financial", "Geo", "Geo Polygon", "Time Window"}

// result describes what a function gives for constant arguments.
type result struct {
	class class
	// zoneAt is the first argument that may name a time zone.
	zoneAt int
}

// timeResults has the functions that are known to give a date or a time.
var timeResults = func() map[string]result {
	results := map[string]result{}
	for r, names := range map[result]string{
		{classDate, 0}: `today yesterday toDate DATE toDateOrNull toDateOrZero makeDate YYYYMMDDToDate toMonday toStartOfWeek toStartOfMonth
			toStartOfQuarter toStartOfYear toStartOfISOYear toLastDayOfMonth toLastDayOfWeek`,
		{classTime, 0}: "now",
		{classTime, 1}: `toDateTime toDateTime32 toDateTimeOrNull toDateTimeOrZero toTimezone fromUnixTimestamp toStartOfDay toStartOfHour
			toStartOfFifteenMinutes toStartOfTenMinutes toStartOfFiveMinutes toStartOfMinute toStartOfSecond timeSlot
			parseDateTimeBestEffort parseDateTimeBestEffortOrNull parseDateTimeBestEffortOrZero parseDateTime32BestEffort`,
		{classTime, 2}: `dateTrunc toStartOfInterval addSeconds addMinutes addHours addDays addWeeks addMonths addQuarters addYears
			subtractSeconds subtractMinutes subtractHours subtractDays subtractWeeks subtractMonths subtractQuarters subtractYears
			parseDateTime parseDateTimeOrNull parseDateTimeOrZero`,
		{classTime, 6}:   "makeDateTime",
		{classDate32, 0}: "toDate32",
		{classTime64, 0}: "now64",
		{classTime64, 1}: `toDateTime64 parseDateTime64BestEffort fromUnixTimestamp64Second fromUnixTimestamp64Milli
			fromUnixTimestamp64Micro fromUnixTimestamp64Nano`,
	} {
		for name := range words(names) {
			results[name] = r
		}
	}
	return results
}()

// resultOf returns what a function other than an aggregate or a cast gives. known is false if it must run on one node.
func resultOf(f Function) (r result, known bool) {
	if r, ok := timeResults[f.Name]; ok {
		return r, true
	}
	plain := slices.Contains(plainCategories, f.Category)
	switch {
	case plainFunctions[f.Name]:
		return result{}, true
	case slices.Contains(rowCategories, f.Category), strings.HasPrefix(f.Name, "arrayReduce"),
		plain && (strings.Contains(f.Name, "Date") || strings.Contains(f.Name, "Time")):
		return result{class: classOther}, true
	}
	return result{}, plain
}

// castFunctions take the name of their result's type as an argument.
var castFunctions = words(`CAST _CAST accurateCast accurateCastOrDefault accurateCastOrNull reinterpret
	JSONExtract JSONExtractCaseInsensitive JSONExtractKeysAndValues JSONExtractKeysAndValuesCaseInsensitive`)

// neverFolded reports whether a call is certain to be no constant if one of its arguments is none. That is not so for the
// likes of if() and toTypeName().
func neverFolded(f Function) bool {
	switch f.Category {
	case "Arithmetic", "Dates and Times", "Financial", "Geo", "Geo Polygon", "JSON", "Rounding", "String", "Time Window",
		"Type Conversion", "UUID":
		return f.Name != "timezoneOf"
	}
	return f.Name == "assumeNotNull" || f.Name == "materialize" || strings.HasPrefix(f.Name, "arrayReduce") ||
		resolve.ReadsDictionary(f.Name)
}
