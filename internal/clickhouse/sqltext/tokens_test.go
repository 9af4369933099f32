package sqltext

import (
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
)

func TestATextHasTheLexersTokensAndPairsItsBrackets(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	pieces := []string{
		"(", "[", "{", ")", "]", "}", " ", ",", "1", "é", "'(' ", "/* ) */", "`a b` ",
		" " + strings.Repeat("w", 31), " " + strings.Repeat("w", 32),
	}
	for _, count := range []int{0, 1, 10, 100, 1000, 30_000} {
		var source strings.Builder
		for range count {
			source.WriteString(pieces[random.IntN(len(pieces))])
		}
		source.WriteString("'never closed")
		text, tokens := Parse(source.String()), Lex(source.String())
		if text.Len() != len(tokens) || Measure(source.String()).Tokens != len(tokens) {
			t.Fatalf("%d tokens stored and %d measured, want %d", text.Len(), Measure(source.String()).Tokens, len(tokens))
		}
		var open []int
		after := make([]int, len(tokens))
		for i, token := range tokens {
			after[i] = i + 1
			if token.Is("(", "[", "{") {
				open, after[i] = append(open, i), len(tokens)
			} else if token.Is(")", "]", "}") && len(open) > 0 {
				after[open[len(open)-1]], open = i+1, open[:len(open)-1]
			}
		}
		for i, token := range tokens {
			if text.At(i) != token || text.Skip(i) != after[i] {
				t.Fatalf("token %d is %v and ends at %d, want %v and %d", i, text.At(i), text.Skip(i), token, after[i])
			}
		}
	}
}

func TestALongTextsTokensAreSmallAndStoredOnce(t *testing.T) {
	source := "SELECT 1 IN (" + strings.Repeat("1,", 1<<19) + "1)"
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	texts := []*Text{Parse(source), Parse(source), Parse(source)}
	runtime.ReadMemStats(&after)
	if took, most := after.TotalAlloc-before.TotalAlloc, uint64(Measure(source).Bytes+64<<10); took > most || most > 6<<20 {
		t.Errorf("%d texts of %d tokens took %d bytes, and were measured at %d", len(texts), texts[0].Len(), took, most)
	}
}
