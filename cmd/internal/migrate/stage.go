package migrate

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

const (
	ledgerName  = "tidehouse_imports"
	ledgerTable = " (table String, target UUID, source String, stage UUID, parts UInt64, finished Bool, at DateTime DEFAULT now()) " +
		"ENGINE = MergeTree ORDER BY (table, at) SETTINGS buckets = 1"
	// stageComment, followed by the source's name and the run's, marks a table as a stage.
	stageComment    = "tidehouse import of "
	rollbackTimeout = 10 * time.Second
)

// stage is the table that collects an import's rows. No view reads it. A ledger in the same database tells how far it
// has come, so a run needs nothing from the machine of the last. Its comment names the run that began last, and only that can finish.
type stage struct {
	cluster   sqlclient.Client
	target    table
	source    string
	mayAppend bool

	id, targetID, comment string
	// parts counts the parts that are staged. finished says that all have been moved into the target.
	parts    int
	finished bool
}

func (s *stage) table() table  { return table{s.target.database, s.target.name + "_importing"} }
func (s *stage) ledger() table { return table{s.target.database, ledgerName} }

// open finds what earlier runs have done, or else creates the table.
func (s *stage) open(ctx context.Context) error {
	target, err := describe(ctx, s.cluster, s.target)
	if err != nil {
		return err
	}
	def, err := target.definition(s.target)
	if err != nil {
		return err
	}
	if err := exec(ctx, s.cluster, "CREATE TABLE IF NOT EXISTS "+s.ledger().String()+ledgerTable); err != nil {
		return err
	}
	s.targetID, s.comment = target.id, stageComment+s.source+" by run "+rand.Text()
	ofTarget := "target = " + sqltext.Quote(target.id)
	_, before, err := s.progress(ctx, ofTarget)
	if err == nil {
		err = s.resume(ctx)
	}
	if err == nil {
		target, err = describe(ctx, s.cluster, s.target) // With the rows of the imports that have been counted.
	}
	if err != nil {
		return err
	}
	if s.finished = before > 0 && target.rows > 0 && s.id == ""; s.finished {
		return nil
	}
	if err := s.checkEmpty(target); err != nil || s.id != "" {
		return err
	}
	def = def.without(replicatedWindow, plainWindow) // Resuming relies on tokens.
	def.comment = sqltext.Quote(s.comment)
	// With no rows yet, the second statement only shows whether the last step will be allowed.
	if err := exec(ctx, with(s.cluster, asDefined...), def.create(s.table().String()), s.attach()); err != nil {
		return err
	}
	if err := s.resume(ctx); err != nil {
		return err
	}
	_, now, err := s.progress(ctx, ofTarget)
	if s.finished = now > before; s.finished { // Another run has just done it all.
		return s.drop(ctx)
	}
	return err
}

// resume continues with the staging table of an earlier run, if there is one. It drops one that a finished run has left behind.
func (s *stage) resume(ctx context.Context) error {
	found, err := describe(ctx, s.cluster, s.table())
	if err != nil || found.id == "" {
		return err
	}
	if !strings.HasPrefix(found.comment, stageComment+s.source) {
		return fmt.Errorf("table %s is in the way: it is from an import of other parts, or from none. Drop it to begin anew", s.table())
	}
	if found.comment != s.comment {
		if err := exec(ctx, s.cluster, "ALTER TABLE "+s.table().String()+" MODIFY COMMENT "+sqltext.Quote(s.comment)); err != nil {
			return err
		}
	}
	parts, finished, err := s.progress(ctx, "stage = "+sqltext.Quote(found.id))
	if err != nil {
		return err
	}
	if finished > 0 {
		return s.drop(ctx)
	}
	s.id, s.parts = found.id, parts
	return nil
}

// checkOwn fails once a later run has taken over the staging table, or the table has been dropped.
func (s *stage) checkOwn(ctx context.Context) error {
	found, err := describe(ctx, s.cluster, s.table())
	if err == nil && (found.id != s.id || found.comment != s.comment) {
		return fmt.Errorf("another import has taken over table %s, or it has been dropped", s.table())
	}
	return err
}

// progress returns how many parts have been staged, and how many imports have finished.
func (s *stage) progress(ctx context.Context, condition string) (parts, finished int, err error) {
	found, err := selectRows[struct {
		Staged, Done int `json:",string"`
	}](ctx, s.cluster, fmt.Sprintf("SELECT toString(max(parts)) AS staged, "+
		"toString(countIf(finished)) AS done FROM %s WHERE source = %s AND %s",
		s.ledger(), sqltext.Quote(s.source), condition))
	if err != nil || len(found) == 0 {
		return 0, 0, err
	}
	return found[0].Staged, found[0].Done, nil
}

func (s *stage) checkEmpty(target description) error {
	if target.rows > 0 && !s.mayAppend {
		return fmt.Errorf("table %s has rows already; --append adds to them, and FINAL then takes the imported ones for the later", s.target)
	}
	return nil
}

// add stages the next part. Its token makes it count once if the run ends before the ledger knows.
func (s *stage) add(ctx context.Context, columns []column, produce func(context.Context, io.Writer) error) error {
	if err := s.checkOwn(ctx); err != nil {
		return err
	}
	once := with(s.cluster, "insert_deduplicate=1", "deduplicate_insert=enable", fmt.Sprint("insert_deduplication_token=part", s.parts))
	if err := insert(ctx, once, s.table(), columns, produce); err != nil {
		return err
	}
	s.parts++
	return exec(ctx, s.cluster, s.entry(false))
}

func (s *stage) entry(finished bool) string {
	return fmt.Sprintf("INSERT INTO %s (table, target, source, stage, parts, finished) VALUES (%s, %s, %s, %s, %d, %t)", s.ledger(),
		sqltext.Quote(s.target.name), sqltext.Quote(s.targetID), sqltext.Quote(s.source), sqltext.Quote(s.id), s.parts, finished)
}

func (s *stage) attach() string {
	return fmt.Sprintf("ALTER TABLE %s ATTACH PARTITION ALL FROM %s", s.target, s.table())
}

func (s *stage) drop(ctx context.Context) error {
	return exec(ctx, with(s.cluster, "max_table_size_to_drop=0"), "DROP TABLE IF EXISTS "+s.table().String())
}

// finish moves the staged parts into the target, and records that in the ledger, in one commit.
func (s *stage) finish(ctx context.Context) error {
	target, err := describe(ctx, s.cluster, s.target)
	if err == nil {
		err = s.checkEmpty(target)
	}
	if err != nil {
		return err
	}
	session := with(s.cluster, "session_id="+rand.Text(), "session_timeout=600")
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rollbackTimeout)
		defer cancel()
		_ = exec(ctx, with(session, "close_session=1"), "ROLLBACK") // Failing that, the session expires.
	}()
	if err := exec(ctx, session, "BEGIN TRANSACTION"); err != nil {
		return err
	}
	// Emptying the table makes the commit fail if that is altered from then on, as by a run that takes it up.
	within := with(session, "session_check=1")
	if err := exec(ctx, within, s.attach(), "ALTER TABLE "+s.table().String()+" DROP PARTITION ALL", s.entry(true)); err != nil {
		return err
	}
	if err := s.checkOwn(ctx); err != nil {
		return err
	}
	if err := exec(ctx, within, "COMMIT"); err != nil {
		return err
	}
	return s.drop(ctx)
}
