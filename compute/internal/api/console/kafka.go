package console

import (
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/internal/load/pipeline"
	"github.com/tidehouse/tidehouse/internal/net/kafkaconn"
)

// formWords puts the form's fields in place of the command's flags.
var formWords = strings.NewReplacer(
	"--brokers", "the brokers", "--broker-tls", "the protocol", "--sasl-user", "the user", "--sasl-mechanism", "the mechanism",
	pipeline.PasswordEnv, "the password", "--group", "consumer group", "--table", "table name",
	"--date-order dmy or --date-order mdy", "the date order", "--date-order", "the date order",
	"--decimal point or --decimal comma", "the decimal mark", "--decimal", "the decimal mark",
)

// pipelineForm is as much of a pipeline as the user has given yet.
type pipelineForm struct {
	Kafka                         kafkaconn.Config
	Topic, Group, Database, Table string
	DateOrder, Decimal            string
	RollupSeconds                 uint32
	Draft                         pipeline.Draft
}

// readPipeline needs the grant that a Kafka table does, since the node connects to whatever brokers are named.
func readPipeline(in *call) (pipeline.Request, pipeline.Draft, error) {
	var f pipelineForm
	err := in.needToChange(auth.Kafka, auth.Scope{})
	if err == nil {
		err = in.decode(&f)
	}
	return pipeline.Request{
		Kafka: f.Kafka, Topic: f.Topic, Group: f.Group, Database: f.Database, Table: f.Table, Rollup: time.Duration(f.RollupSeconds) * time.Second,
		DateOrder: f.DateOrder, Decimal: f.Decimal,
	}, f.Draft, err
}

func topics(in *call) (any, error) {
	req, _, err := readPipeline(in)
	if err != nil {
		return nil, err
	}
	names, err := pipeline.Topics(in.Context(), req.Kafka)
	return append([]string{}, names...), reworded(err)
}

type planView struct {
	Script   string         `json:"script"`
	Notes    []string       `json:"notes"`
	Messages []string       `json:"messages"`
	Draft    pipeline.Draft `json:"draft"`
}

func viewOf(p *pipeline.Plan) planView {
	view := planView{Script: p.Script(), Notes: []string{}, Messages: append([]string{}, p.Messages...), Draft: p.Draft()}
	for _, note := range p.Notes {
		view.Notes = append(view.Notes, formWords.Replace(note))
	}
	return view
}

func sample(in *call) (any, error) {
	req, _, err := readPipeline(in)
	if err != nil {
		return nil, err
	}
	plan, err := pipeline.Design(in.Context(), req)
	if err != nil {
		return nil, reworded(err)
	}
	return viewOf(plan), nil
}

func revised(in *call) (*pipeline.Plan, error) {
	req, draft, err := readPipeline(in)
	if err != nil {
		return nil, err
	}
	plan, err := pipeline.Revise(req, draft)
	return plan, reworded(err)
}

func script(in *call) (any, error) {
	plan, err := revised(in)
	if err != nil {
		return nil, err
	}
	return viewOf(plan), nil
}

func createPipeline(in *call) (any, error) {
	plan, err := revised(in)
	if err != nil {
		return nil, err
	}
	return viewOf(plan), reworded(plan.Apply(in.Context(), in.sql))
}

func reworded(err error) error {
	if err == nil {
		return nil
	}
	return refusal(formWords.Replace(err.Error()))
}
