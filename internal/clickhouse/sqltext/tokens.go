package sqltext

import (
	"cmp"
	"hash/maphash"
	"runtime"
	"slices"
	"sync"
	"weak"
)

// tokenList stores a text's tokens in five bytes each. A token's code has its class in the high three bits, and a number in
// the low five: its length, or for an opening bracket the distance to its partner. A number that does not fit is 0 there.
type tokenList struct {
	starts []uint32
	codes  []uint8
	// large has the numbers that did not fit, in the order of their tokens.
	large []largeNumber
}

type largeNumber struct{ token, number uint32 }

const (
	numberBits = 5
	maxNumber  = 1<<numberBits - 1
	// opening is the class of an opening bracket. Any other token's class is its Kind.
	opening = Unclosed + 1

	tokenBytes, largeBytes, depthBytes = 5, 8, 4
)

func (l *tokenList) class(i int) Kind { return Kind(l.codes[i] >> numberBits) }

// number returns 0 only for a bracket without a partner.
func (l *tokenList) number(i int) int {
	if n := l.codes[i] & maxNumber; n > 0 {
		return int(n)
	}
	at, found := slices.BinarySearchFunc(l.large, uint32(i), func(n largeNumber, i uint32) int { return cmp.Compare(n.token, i) })
	if !found {
		return 0
	}
	return int(l.large[at].number)
}

func (l *tokenList) setNumber(i, n int) {
	if n <= maxNumber {
		l.codes[i] |= uint8(n)
	} else {
		l.large = append(l.large, largeNumber{uint32(i), uint32(n)})
	}
}

// shape returns a token's kind and length.
func (l *tokenList) shape(i int) (Kind, int) {
	if l.class(i) == opening {
		return Punct, 1
	}
	return l.class(i), l.number(i)
}

// closer returns an opening bracket's partner, or the last token if it has none. For any other token it returns i.
func (l *tokenList) closer(i int) int {
	if l.class(i) != opening {
		return i
	}
	if distance := l.number(i); distance > 0 {
		return i + distance
	}
	return len(l.codes) - 1
}

func opens(t Token) bool { return t.Kind == Punct && (t.Text == "(" || t.Text == "[" || t.Text == "{") }
func closes(t Token) bool {
	return t.Kind == Punct && (t.Text == ")" || t.Text == "]" || t.Text == "}")
}

// lexAll starts with room for so many tokens.
func lexAll(source string, room int) tokenList {
	list := tokenList{starts: make([]uint32, 0, room), codes: make([]uint8, 0, room)}
	var open []uint32
	l := NewLexer(source)
	for i, t := 0, l.Next(); t.Kind != End; i, t = i+1, l.Next() {
		list.starts = append(list.starts, uint32(t.Start))
		if opens(t) {
			list.codes, open = append(list.codes, uint8(opening)<<numberBits), append(open, uint32(i))
			continue
		}
		list.codes = append(list.codes, uint8(t.Kind)<<numberBits)
		list.setNumber(i, len(t.Text))
		if closes(t) && len(open) > 0 {
			partner := int(open[len(open)-1])
			open = open[:len(open)-1]
			list.setNumber(partner, i-partner)
		}
	}
	slices.SortFunc(list.large, func(a, b largeNumber) int { return cmp.Compare(a.token, b.token) })
	return list
}

// Size describes a text without keeping its tokens.
type Size struct {
	// Tokens counts all, and Names the words and quoted names among them.
	Tokens, Names int
	// Depth is that of the most deeply nested bracket.
	Depth int
	// Bytes is about the most memory that Parse takes.
	Bytes int
}

// Measure returns the size of source.
func Measure(source string) (s Size) {
	depth, large := 0, 0
	l := NewLexer(source)
	for t := l.Next(); t.Kind != End; t = l.Next() {
		s.Tokens++
		switch {
		case opens(t):
			depth++
			s.Depth = max(s.Depth, depth)
		case closes(t) && depth > 0:
			depth--
			large++
		case len(t.Text) > maxNumber:
			large++
		}
		if t.IsName() {
			s.Names++
		}
	}
	s.Bytes = s.Tokens*tokenBytes + large*largeBytes + 2*s.Depth*depthBytes
	return s
}

// longText is the length from which a text's tokens are counted before they are stored, and are shared.
const longText = 64 << 10

// longTexts finds the long texts that are still in memory, by a hash of their source. It keeps none of them there.
var (
	longTexts sync.Map // of uint64 to weak.Pointer[Text]
	longSeed  = maphash.MakeSeed()
)

func parseLong(source string) *Text {
	key := maphash.String(longSeed, source)
	if known, ok := longTexts.Load(key); ok {
		if t := known.(weak.Pointer[Text]).Value(); t != nil && t.Source == source {
			return t
		}
	}
	t := &Text{Source: source, tokens: lexAll(source, Measure(source).Tokens)}
	pointer := weak.Make(t)
	longTexts.Store(key, pointer)
	runtime.AddCleanup(t, func(key uint64) { longTexts.CompareAndDelete(key, pointer) }, key)
	return t
}
