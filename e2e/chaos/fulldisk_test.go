package chaos

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// An engine that keeps a result on a full disk answers 200 with less than all of it.
func TestAFullDiskCutsNoResultShort(t *testing.T) {
	skipWithoutTools(t)
	const codeNotEnoughSpace = 243
	r := rand.New(rand.NewPCG(0, 0))
	c := startCluster(t, build(t), r)
	if !c.ownDisks {
		t.Skip("this machine allows no user namespaces")
	}
	node := testcluster.Endpoint{Addr: c.nodes[0].addr}
	c.check(c.await(node.Ping))
	defer fillDisk(c, r, c.nodes[0])()
	for _, setting := range []string{
		"wait_end_of_query=1", "http_wait_end_of_query=1", "wait_end_of_query=0&http_wait_end_of_query=1", "http_wait_end_of_query=0&http_wait_end_of_query=1",
	} {
		params, _ := url.ParseQuery(setting)
		ask := func(rows int) testcluster.Reply {
			reply, err := node.Do(t.Context(), testcluster.Request{SQL: fmt.Sprintf("SELECT number FROM numbers(%d)", rows), Params: params})
			c.check(err)
			return reply
		}
		if reply := ask(3); reply.Body != "0\n1\n2\n" {
			t.Errorf("%s: 3 rows came as HTTP %d with %q", setting, reply.Status, reply.Body)
		}
		// These are more than a node of this size keeps in memory for one result.
		if reply := ask(3e6); reply.Code != codeNotEnoughSpace {
			t.Errorf("%s: 3 million rows came as HTTP %d with %d lines", setting, reply.Status, strings.Count(reply.Body, "\n"))
		}
	}
}
