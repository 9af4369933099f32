package sql

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// A word that the door takes for part of a string, a comment or a number goes unchecked.
func TestLexerCutsTextAsTheEngineDoes(t *testing.T) {
	t.Parallel()
	pieces := []string{
		"'", "'", `"`, "`", `\`, "$", "$$", "$a$", "--", "-", "/*", "*/", "/", "*", "#", "#!", "‘", "’", "“", "”", "\n", "\r", " ", " ", "\u00a0",
		"a", "x", "b", "e", "p", "_", "0", "1", "0x", "0b", ".", ".", "+", "(", ")", "?",
	}
	// The engine has one token for x'41' where the lexer has a word and a string, which hides nothing.
	binaryString := regexp.MustCompile(`[xb]'`)
	random := rand.New(rand.NewPCG(Seed(t), 0))
	var texts, encoded []string
	for len(texts) < 8000 {
		text := "("
		for range 1 + random.IntN(8) {
			text += pieces[random.IntN(len(pieces))]
		}
		if !binaryString.MatchString(text) {
			texts, encoded = append(texts, text), append(encoded, hex.EncodeToString([]byte(text)))
		}
	}
	rows := strings.Split(Run(t, Reference(t), `
		WITH tokenizeQuery(text) AS tokens
		SELECT if(arrayExists(t -> startsWith(toString(t.type), 'Error'), tokens), 'error', arrayStringConcat(arrayMap(t -> concat(t.begin, '-', t.end, ' '),
			arrayFilter(t -> t.type IN ('BareWord', 'QuotedIdentifier', 'StringLiteral', 'HereDoc', 'Number'), tokens))))
		FROM (SELECT unhex(arrayJoin(splitByChar(',', '`+strings.Join(encoded, ",")+`'))) AS text)`), "\n")
	if len(rows) != len(texts) {
		t.Fatalf("%d answers for %d texts", len(rows), len(texts))
	}
	compared := 0
	for i, text := range texts {
		if rows[i] == "error" {
			continue
		}
		var spans string
		for _, token := range sqltext.Lex(text) {
			if token.Kind != sqltext.Punct {
				spans += fmt.Sprint(token.Start, "-", token.Stop(), " ")
			}
		}
		compared++
		Equal(t, fmt.Sprintf("where the words, names, strings and numbers of %q stand", text), spans, rows[i])
	}
	if compared < len(texts)/5 {
		t.Errorf("the engine can read only %d texts", compared)
	}
}
