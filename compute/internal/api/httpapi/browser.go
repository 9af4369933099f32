package httpapi

import (
	"net/http"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/net/hostcheck"
)

var crossOrigin = http.NewCrossOriginProtection()

// CheckSite refuses a request that a browser makes for another site. Other clients always pass.
func CheckSite(r *http.Request) error {
	// Reading is refused too: the engine lets any origin see a result, and a query can send data elsewhere.
	if crossOrigin.Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil {
		return cherr.New(cherr.AccessDenied, "A page of another site may send only SQL, and only with a user's password as a parameter of the URL")
	}
	return nil
}

// CheckHost refuses a login without a password under a name that another site may have pointed here, whatever the client.
// It comes after the login, so that a client which needs a password is told that instead.
func CheckHost(r *http.Request, password string, hosts hostcheck.Names) error {
	if password != "" {
		return nil
	}
	if err := hosts.Check(r.Host); err != nil {
		return cherr.New(cherr.AccessDenied, "Without a password, %v", err)
	}
	return nil
}
