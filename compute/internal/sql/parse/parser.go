package parse

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Grammar is the engine's own parser. *engine.Engine implements it.
type Grammar interface {
	Highlight(ctx context.Context, sql string, params url.Values) ([]engine.Highlighted, error)
	ExplainAST(ctx context.Context, sql string, params url.Values) ([]string, error)
	Format(ctx context.Context, sql string) (string, error)
}

// Parser finds the shapes of statements. It asks the engine twice for each skeleton that it has not seen lately, and otherwise not
// at all. It is safe for concurrent use.
type Parser struct {
	grammar Grammar
	cache   *treeCache
}

// cacheBytes holds the trees of some thousands of everyday queries.
const cacheBytes = 16 << 20

// NewParser returns one with an empty cache.
func NewParser(grammar Grammar) *Parser {
	return &Parser{grammar: grammar, cache: newTreeCache(cacheBytes)}
}

// Shape returns a statement's shape, or the engine's error if it is no valid SQL. Of the statement's settings, it heeds only those
// that raise the limits of the engine's parser.
func (p *Parser) Shape(ctx context.Context, s Statement, settings map[string]string) (Shape, error) {
	var shape Shape
	for _, part := range partsOf(s) {
		skeleton := skeletonOf(s.Tokens(), part, false)
		t, cached := p.cache.get(skeleton.key())
		if !cached {
			var err error
			if t, err = p.learn(ctx, s.Tokens(), part, skeleton, parserParams(settings)); err != nil {
				return Shape{}, err
			}
		}
		shape.add(part, skeleton, t)
	}
	return shape, nil
}

// learn parses a part whose skeleton is not in the cache. In a few places the engine's parser looks at the value of a literal, so a
// skeleton that it refuses is tried once more with the statement's own literals. Both have the same tokens at the same places.
func (p *Parser) learn(ctx context.Context, text *sqltext.Text, of part, s skeleton, params url.Values) (*tree, error) {
	exact := skeletonOf(text, of, true)
	if t, cached := p.cache.get(exact.key()); cached {
		return t, nil
	}
	t, err := p.parse(ctx, s, params)
	if _, refused := errors.AsType[*cherr.Error](err); refused {
		s = exact
		t, err = p.parse(ctx, s, params)
	}
	if err != nil {
		return nil, p.inUsersWords(ctx, of.lead.text+text.Slice(of.from, of.to), err)
	}
	p.cache.put(s.key(), t)
	return t, nil
}

// parse asks the engine for the roles of a skeleton's tokens, and then for the tree of the labelled text.
func (p *Parser) parse(ctx context.Context, s skeleton, params url.Values) (*tree, error) {
	text := sqltext.Parse(string(s.text))
	if text.Len() != s.tokens {
		return nil, cherr.New(cherr.SyntaxError, "Syntax error: a literal is joined to what stands before it")
	}
	elided := elide(text)
	ranges, err := p.grammar.Highlight(ctx, withoutElided(text, elided), params)
	if err != nil {
		return nil, err
	}
	b := newTreeBuilder(withRoles(text, ranges, elided, s.ownLiterals))
	for sql := b.render(0, text.Len()); ; {
		lines, err := p.grammar.ExplainAST(ctx, sql, params)
		if err != nil {
			return nil, err
		}
		if err := b.read(lines); err != nil {
			return nil, err
		}
		hidden := b.hidden()
		if len(hidden) == 0 {
			return b.finish(), nil
		}
		sql = "SELECT " + strings.Join(hidden, ", ")
	}
}

// inUsersWords replaces a syntax error, which quotes the labelled text, by that of the statement's own.
func (p *Parser) inUsersWords(ctx context.Context, sql string, err error) error {
	if !cherr.Has(err, cherr.SyntaxError) {
		return err
	}
	if _, own := p.grammar.Format(ctx, sql); cherr.Has(own, cherr.SyntaxError) {
		return own
	}
	return err
}

// parserLimits are the settings that bound the engine's parser, with their defaults.
var parserLimits = map[string]uint64{
	"max_parser_depth": 1000, "max_parser_backtracks": 1_000_000, "max_ast_depth": 1000, "max_ast_elements": 50_000,
}

// parserParams gives the parser twice the room that the statement has, for EXPLAIN and a lead-in. The exact limits apply when it runs.
func parserParams(settings map[string]string) url.Values {
	params := url.Values{engine.ParameterPrefix + parameterName: {"1"}}
	for name, limit := range parserLimits {
		if asked, err := strconv.ParseUint(settings[name], 10, 62); err == nil && (asked == 0 || asked > limit) {
			limit = asked
		}
		params.Set(name, strconv.FormatUint(2*limit, 10))
	}
	return params
}
