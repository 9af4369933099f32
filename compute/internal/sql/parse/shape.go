package parse

// Shape is a statement's structure, as the engine's parser sees it. Its positions are those of the statement's tokens.
type Shape struct {
	// Tables are the places where the statement may name a table to read, in the order of the text.
	Tables []Reference
	// CTEs are its common table expressions, in the order of the text.
	CTEs []CTE

	tree     *tree
	skeleton skeleton
}

// Reference is a place where a table's name, or a table function's, may start.
type Reference struct {
	Token int
	// InFrom says that nothing else can stand there, as after FROM, JOIN or DESCRIBE. After IN, a column or an alias can too.
	InFrom bool
}

// CTE is a common table expression.
type CTE struct {
	// Name is where its name stands, and Query where the bracket opens that holds its query.
	Name, Query int
}

// Root returns the syntax tree, which is shared and must not be changed. A long list of literals has only its first element there.
// In a statement with hundreds of calls, the nodes of repeated operands may have no place.
// It is nil for a statement that the parser was not asked about, since it has no word that a table could follow.
func (s Shape) Root() *Node {
	if s.tree == nil {
		return nil
	}
	return s.tree.root
}

// Place returns the first token of a node's own name or literal, or -1 if it has neither.
func (s Shape) Place(n *Node) int { return s.skeleton.place(n.token) }

// add puts what is known of a part of the statement at its places there.
func (s *Shape) add(p part, of skeleton, t *tree) {
	if p.from == 0 {
		s.tree, s.skeleton = t, skeleton{anchors: of.anchors}
	}
	for _, r := range t.tables {
		s.Tables = append(s.Tables, Reference{Token: of.place(r.Token), InFrom: r.InFrom})
	}
	for _, c := range t.ctes {
		s.CTEs = append(s.CTEs, CTE{Name: of.place(c.Name), Query: of.place(c.Query)})
	}
}
