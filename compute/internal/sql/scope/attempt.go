package scope

// Attempt is what one run of a statement has learned from the runs before it. The zero value is for the first.
type Attempt struct {
	// Avoid has the ids of the nodes to do without.
	Avoid []string
	// OneNode keeps the statement on this node, which always gives the right answer.
	OneNode bool
	// Scrubbed says that the caches of the statement's tables have been checked for damage already.
	Scrubbed bool
	// Spill keeps the rows that nodes exchange on disk.
	Spill bool
	// Repeat says that an earlier run may not have ended in the engine yet.
	Repeat bool
}
