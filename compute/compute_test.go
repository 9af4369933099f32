package compute

import (
	"strings"
	"testing"
)

func TestAddressesBeyondLoopbackNeedTheirSecrets(t *testing.T) {
	const local, every = "127.0.0.1:0", ":0"
	for _, c := range []struct{ http, native, peer, password, secret, want string }{
		{local, local, local, "", "", ""},
		{every, local, local, "", "s", "TIDEHOUSE_PASSWORD"},
		{local, every, local, "", "s", "TIDEHOUSE_PASSWORD"},
		{local, local, every, "p", "", "TIDEHOUSE_SECRET"},
		{every, every, every, "p", "s", ""},
	} {
		cfg := Config{ID: "a", Dir: "d", Engine: "e", CacheBytes: minCacheBytes, HTTP: c.http, Native: c.native, Peer: c.peer, Password: c.password, Secret: c.secret}
		if err := cfg.check(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
