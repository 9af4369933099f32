package security

import (
	"io"
	"net/http"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// A page whose name has been pointed at a port can choose any header but Host.
func TestAnotherSitesNameReadsNothingWithoutAPassword(t *testing.T) {
	t.Parallel()
	var metrics string
	Check(t, testcluster.FreeAddrs(&metrics))
	c := StartCluster(t, testcluster.Options{Flags: []string{"--metrics", metrics}, Env: []string{"TIDEHOUSE_ALLOWED_HOSTS=*.ours.example"}})
	Run(t, c.Endpoint, "CREATE USER guarded IDENTIFIED BY 'secret'", "CREATE USER open")
	get := func(target, host string) (int, string) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+target, nil)
		Check(t, err)
		req.Host = host
		req.Header.Set("User-Agent", "curl/8")
		resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
		Check(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		Check(t, err)
		return resp.StatusCode, string(body)
	}
	query := c.Addr + "/?query=SELECT+1"
	for _, target := range []string{
		query, query + "&user=open", c.Addr + "/console/api/cluster", metrics + "/metrics", metrics + "/metad/debug/pprof/heap",
	} {
		for host, want := range map[string]int{
			"other.example": 403, "localhost.other.example:8123": 403, "localhost": 200, "sql.ours.example:80": 200,
		} {
			status, body := get(target, host)
			if Equal(t, target+" as "+host, status, want); status == http.StatusForbidden {
				Contains(t, "the refusal", body, "TIDEHOUSE_ALLOWED_HOSTS")
			}
		}
	}
	for _, target := range []string{query + "&user=guarded&password=secret", c.Addr + "/ping", c.Addr + "/console/", metrics + "/livez"} {
		status, _ := get(target, "other.example")
		Equal(t, target, status, http.StatusOK)
	}
}
