// Package pipeline designs, from a sample of a Kafka topic, the statements that ingest it.
package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/internal/load"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/net/kafkaconn"
)

// PasswordEnv names the environment variable that holds the SASL password.
const PasswordEnv = "TIDEHOUSE_KAFKA_PASSWORD"

// Request says what to ingest and where to. Only Kafka and Topic are required.
type Request struct {
	Kafka           kafkaconn.Config
	Topic, Group    string
	Database, Table string
	Rollup          time.Duration // whole seconds, or 0 for none
	// DateOrder and Decimal settle what the sample leaves open, as the flags of `tidehouse load` do.
	DateOrder, Decimal string
}

// Plan is a pipeline that does not exist yet.
type Plan struct {
	// Notes tell what the sample showed and what was made of it.
	Notes []string
	// Messages are the first few of the sample.
	Messages []string

	req    Request
	schema schema
}

var notWord = regexp.MustCompile(`\W`)

func (req Request) withDefaults() Request {
	req.Table = cmp.Or(req.Table, notWord.ReplaceAllString(req.Topic, "_"))
	req.Group = cmp.Or(req.Group, "tidehouse."+cmp.Or(req.Database, "default")+"."+req.Table)
	return req
}

// Design samples the topic and infers its columns. It changes nothing.
func Design(ctx context.Context, req Request) (*Plan, error) {
	req = req.withDefaults()
	if err := (load.MessageFormat{DateOrder: req.DateOrder, Decimal: req.Decimal}).Check(); err != nil {
		return nil, err
	}
	s, err := takeSample(ctx, req)
	if err != nil {
		return nil, err
	}
	f, messages, err := recognize(s.values)
	if err != nil {
		return nil, fmt.Errorf("topic %s: %w", req.Topic, err)
	}
	f.DateOrder, f.Decimal = req.DateOrder, req.Decimal
	messages = withoutOutliers(readable(f, messages))
	inferred, err := infer(f, messages)
	if err != nil {
		return nil, fmt.Errorf("topic %s: %w", req.Topic, err)
	}
	f.MessageFormat = inferred.Format
	p := &Plan{req: req, Messages: s.excerpts()}
	p.note("Inferred the columns from %d of %d sampled messages, as %s.", len(messages), len(s.values), f.name)
	if len(messages) < len(s.values) {
		p.note("The others are unlike the rest. Messages that do not fit the columns will go to system.dead_letter_queue.")
	}
	if f.DateOrder != req.DateOrder {
		p.note("The sample shows that its dates are in the order %s, so all are read that way.", f.DateOrder)
	}
	if f.Decimal == "comma" && req.Decimal == "" {
		p.note("The commas in its numbers are read as decimal marks.")
	}
	p.Notes = append(p.Notes, inferred.Notes...)
	columns := slices.DeleteFunc(inferred.Columns, func(c load.MessageColumn) bool {
		reserved := model.IsKafkaVirtual(c.Name)
		if reserved {
			p.note("The field %s is left out, since a Kafka table has a virtual column of that name.", c.Name)
		}
		return reserved
	})
	if len(columns) == 0 {
		return nil, fmt.Errorf("topic %s: the messages have no field that could be a column", req.Topic)
	}
	p.schema = arrange(f, columns, messages)
	if s.resumes {
		p.note("The group %s has offsets, so ingestion resumes from them. To read the whole topic, name a new --group.", req.Group)
	}
	p.noteRollup()
	return p, nil
}

func (p *Plan) noteRollup() {
	if p.req.Rollup > 0 {
		p.note("The rollup answers queries such as:\n  %s", p.rollupQuery())
	}
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}
