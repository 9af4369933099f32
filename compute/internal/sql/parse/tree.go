package parse

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unique"
	"unsafe"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// Node is a node of the engine's syntax tree. It holds none of the statement's names or literals: Shape.Place finds them.
type Node struct {
	// Type is the engine's name for the kind of node, such as SelectQuery, TableExpression, Function, Identifier or Literal.
	Type string
	// Function is set for a Function that has no place: an operator such as "plus", or one with its own grammar such as "CAST".
	Function string
	Children []*Node

	// token is the skeleton's, or -1.
	token int
}

// tree is all that is known of a skeleton, by the numbers of its tokens. It never changes once it is in the cache.
type tree struct {
	root   *Node
	tables []Reference
	ctes   []CTE
	roles  []role
	nodes  int
}

// bytes estimates the memory that a tree takes in the cache.
func (t *tree) bytes() int {
	const perEntry, perNode, perName = 384, int(unsafe.Sizeof(Node{})) + 16, 32
	return perEntry + t.nodes*perNode + (len(t.tables)+len(t.ctes))*perName + len(t.roles)
}

// treeBuilder reads what the engine prints for a labelled text.
type treeBuilder struct {
	labelled
	tree tree
	// printed has the tokens whose labels the engine has printed, and asked the brackets of the subqueries that hidden has returned.
	printed, asked []bool
	// unlabelled has the names of the table functions that kept their names, in lower case.
	unlabelled map[string]bool
}

func newTreeBuilder(l labelled) *treeBuilder {
	return &treeBuilder{labelled: l, printed: make([]bool, l.Len()), asked: make([]bool, l.Len()), unlabelled: map[string]bool{}}
}

// read takes the lines of EXPLAIN AST. The first tree that it reads is the statement's.
func (b *treeBuilder) read(lines []string) error {
	var path []*Node // from the root to the last node
	missing := 1     // the nodes that have been announced and not read
	for _, line := range lines {
		text := strings.TrimLeft(line, " ")
		depth := len(line) - len(text)
		if depth > len(path) || depth == 0 && len(path) > 0 {
			return fmt.Errorf("the engine's syntax tree has a node at depth %d below one at depth %d", depth, len(path)-1)
		}
		node, children := b.readNode(text)
		missing += children - 1
		path = append(path[:depth], node)
		if depth > 0 {
			path[depth-1].Children = append(path[depth-1].Children, node)
		}
		if err := b.noteReference(path); err != nil {
			return err
		}
	}
	if missing != 0 {
		return fmt.Errorf("the engine's syntax tree lacks %d of its nodes", missing)
	}
	if b.tree.root == nil {
		b.tree.root, b.tree.nodes = path[0], len(lines)
	}
	return nil
}

// readNode reads a line of the form "Type name (alias a) (children n)", in which all but the type may be missing.
func (b *treeBuilder) readNode(line string) (_ *Node, children int) {
	if at := strings.LastIndex(line, " (children "); at >= 0 {
		children, _ = strconv.Atoi(strings.TrimSuffix(line[at+len(" (children "):], ")")) // It is 0 if this is part of a literal.
		line = line[:at]
	}
	line, _, _ = strings.Cut(line, " (alias ")
	nodeType, name, _ := strings.Cut(line, " ")
	node := &Node{Type: unique.Make(nodeType).Value(), token: -1}
	var tokens []int
	if nodeType != "Literal" || !b.ownLiterals { // The user's own literal may look like a label.
		tokens = b.labelsIn(name)
	}
	for _, token := range tokens {
		b.printed[token] = true
	}
	if len(tokens) > 0 {
		node.token = tokens[0]
	} else if nodeType == "Function" {
		node.Function = unique.Make(name).Value()
	}
	return node, children
}

// noteReference notes the last node of a path, if it stands where a table can.
func (b *treeBuilder) noteReference(path []*Node) error {
	if len(path) < 3 {
		return nil
	}
	node, parent, grandparent := path[len(path)-1], path[len(path)-2], path[len(path)-3]
	inFrom := parent.Type == "TableExpression" && (node.Type == "TableIdentifier" || node.Type == "Function")
	isSet := node.Type == "Identifier" && len(parent.Children) == 2 && IsSetFunction(grandparent.Function)
	switch {
	case !inFrom && !isSet:
	case node.token >= 0:
		b.tree.tables = append(b.tree.tables, Reference{Token: node.token, InFrom: inFrom})
	case node.Type == "Function":
		b.unlabelled[strings.ToLower(node.Function)] = true
	default: // The roles have stopped short of it.
		return cherr.New(cherr.SyntaxError, "Syntax error: cannot find the place of a table in the statement")
	}
	return nil
}

// hidden returns the subqueries that the engine has parsed and not printed, as it does within WINDOW and APPLY. It returns each once.
func (b *treeBuilder) hidden() (subqueries []string) {
	// These count the tokens before each position.
	labels, printed := make([]int32, b.Len()+1), make([]int32, b.Len()+1)
	for i := range b.Len() {
		labels[i+1], printed[i+1] = labels[i], printed[i]
		if b.hasLabel(i) {
			labels[i+1]++
		}
		if b.printed[i] {
			printed[i+1]++
		}
	}
	for i := 0; i < b.Len(); i++ {
		end := min(b.Skip(i), b.Len())
		opensQuery := b.At(i).Is("(") && b.isKeyword(i+1, "SELECT", "WITH", "FROM")
		if opensQuery && !b.asked[i] && labels[end] > labels[i] && printed[end] == printed[i] {
			subqueries, b.asked[i] = append(subqueries, b.render(i, end)), true
			i = end - 1
		}
	}
	return subqueries
}

// finish returns the tree, with what the engine leaves out of its print.
func (b *treeBuilder) finish() *tree {
	t := b.tree
	t.roles = b.roles
	for i := range b.Len() {
		isCall := b.role(i) == function || b.role(i) == unasked && b.At(i+1).Is("(")
		if isCall && !b.hasLabel(i) && b.unlabelled[strings.ToLower(b.At(i).Value())] {
			t.tables = append(t.tables, Reference{Token: i, InFrom: true})
		}
		if name := b.setOperand(i); b.role(name) == identifier && b.hasLabel(name) && !b.printed[name] {
			t.tables = append(t.tables, Reference{Token: name})
		}
		if open := b.cteQuery(i); open >= 0 {
			t.ctes = append(t.ctes, CTE{Name: i, Query: open})
		}
	}
	// The parser copies some operands, such as the first of BETWEEN.
	slices.SortFunc(t.tables, func(a, b Reference) int { return cmp.Compare(a.Token, b.Token) })
	t.tables = slices.Compact(t.tables)
	return &t
}

// setOperand returns where the set starts, if a token is IN or one of its kin, or else -1.
func (b *treeBuilder) setOperand(i int) int {
	if b.role(i) == function && IsSetFunction(b.At(i).Value()) {
		return b.Find(i+2, b.Skip(i+1), ",") + 1
	}
	if !b.isKeyword(i, "IN") {
		return -1
	}
	for b.At(i + 1).Is("(") {
		i++
	}
	return i + 1
}

// cteQuery returns the bracket that opens the query of the common table expression whose name is at i, or -1. The engine prints
// such an expression without its name.
func (b *treeBuilder) cteQuery(i int) int {
	if b.role(i) != identifier || !b.isKeyword(i-1, "WITH", "RECURSIVE") && !b.At(i-1).Is(",") {
		return -1
	}
	as := i + 1
	if b.At(as).Is("(") { // The names of its columns.
		as = b.Skip(as)
	}
	open := as + 1
	if b.isKeyword(open, "MATERIALIZED") {
		open++
	}
	if !b.isKeyword(as, "AS") || !b.At(open).Is("(") {
		return -1
	}
	first := open
	for b.At(first).Is("(") {
		first++
	}
	if !b.isKeyword(first, "SELECT", "WITH", "FROM", "EXPLAIN", "VALUES") {
		return -1
	}
	return open
}
