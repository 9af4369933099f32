package activity

import (
	"fmt"
	"strings"
	"testing"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

func TestLogKeepsTheLatestWithinItsBytes(t *testing.T) {
	const statements = 5000
	var l Log
	for i := range statements {
		_, e, err := l.Begin(t.Context(), &clusterv1.Query{Id: fmt.Sprint(i), Text: Text(strings.Repeat("é", maxText))}, false)
		if err != nil {
			t.Fatal(err)
		}
		e.End()
	}
	list := l.List(&clusterv1.QueriesRequest{Ended: true})
	if n := len(list); n*maxText > keptBytes || n*maxText < keptBytes/2 || list[n-1].Id != fmt.Sprint(statements-1) {
		t.Errorf("it keeps %d, up to %s", n, list[n-1].Id)
	}
}
