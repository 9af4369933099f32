package resolve

// TableIDs returns the ids of all tables whose parts a query may read: itself, through views and dictionaries, or by its feeds.
func (q *Query) TableIDs() (ids []string) {
	for _, s := range q.Sources {
		if s.Inner != nil {
			ids = append(ids, s.Inner.TableIDs()...)
		}
		if s.Table != nil && s.Lake == nil {
			ids = append(ids, s.Table.Def.Id)
		}
	}
	for _, feed := range q.Feeds {
		ids = append(ids, feed.TableIDs()...)
	}
	return ids
}
