package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

const (
	tableAlreadyExists = 57
	statementWait      = time.Minute
)

// Apply creates the pipeline. If that fails or ctx ends, it drops what it has created, or says what it could not.
func (p *Plan) Apply(ctx context.Context, cluster sqlclient.Client) error {
	steps := p.steps(p.req.Kafka.Password)
	for _, s := range steps {
		exists, err := cluster.Value(ctx, "EXISTS "+s.name)
		if err != nil {
			return err
		}
		if exists != "0" {
			return fmt.Errorf("%s already exists: drop it, or choose another --table", s.name)
		}
	}
	for i, s := range steps {
		if ctx.Err() != nil {
			return undo(cluster, steps[:i], errors.New("interrupted"))
		}
		if err := execute(cluster, s.statement); err != nil {
			// A statement whose answer was lost may have run. A name that was taken meanwhile is someone else's.
			if !sqlclient.HasCode(err, tableAlreadyExists) && !errors.Is(err, sqlclient.ErrUnreachable) {
				i++
			}
			return undo(cluster, steps[:i], fmt.Errorf("create %s: %s", s.name, p.hide(err.Error())))
		}
	}
	return nil
}

// execute cannot be interrupted, since a CREATE that was abandoned could take effect after its DROP.
func execute(cluster sqlclient.Client, statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), statementWait)
	defer cancel()
	return cluster.Run(ctx, statement, nil, io.Discard)
}

func undo(cluster sqlclient.Client, made []step, cause error) error {
	var left string
	for _, s := range slices.Backward(made) {
		drop := "DROP TABLE IF EXISTS " + s.name
		// A user who may not create a table may not drop it either.
		if execute(cluster, drop) != nil && !isAbsent(cluster, s.name) {
			left += "\n  " + drop + ";"
		}
	}
	if left != "" {
		return fmt.Errorf("%w\nCleaning up failed too. To finish it, run:%s", cause, left)
	}
	return fmt.Errorf("%w\nNothing was left behind", cause)
}

func isAbsent(cluster sqlclient.Client, name string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), statementWait)
	defer cancel()
	exists, err := cluster.Value(ctx, "EXISTS "+name)
	return err == nil && exists == "0"
}

// hide takes the password out of an error, which may quote the statement.
func (p *Plan) hide(message string) string {
	password := p.req.Kafka.Password
	if password == "" {
		return message
	}
	escaped := sqltext.Quote(password)
	return strings.NewReplacer(escaped[1:len(escaped)-1], Hidden, password, Hidden).Replace(message)
}
