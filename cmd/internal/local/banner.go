package local

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// banner says where to connect and what to try, in commands that work as printed.
func (c *cluster) banner() string {
	http, admin := dialable(c.reserved.http), dialable(c.reserved.admin)
	var httpFlag, adminFlag string
	if http != Defaults().HTTP {
		httpFlag = " --http " + http
	}
	if admin != Defaults().Admin {
		adminFlag = " --admin " + admin
	}
	scheme := "http"
	if c.tls != nil {
		scheme, httpFlag, adminFlag = "https", httpFlag+c.cfg.clientTLSFlags(), adminFlag+c.cfg.clientTLSFlags()
	}
	query := "SELECT version()"
	if c.cfg.Sample {
		query = "SELECT country, uniq(visitor_id) AS visitors FROM events GROUP BY country ORDER BY visitors DESC LIMIT 5"
	}
	program := invocation(os.Args[0])

	var b strings.Builder
	fmt.Fprintf(&b, "\nTidehouse is ready. Ctrl-C stops it.\n\n")
	fmt.Fprintf(&b, "  Console       %s://%s/console\n", scheme, http)
	fmt.Fprintf(&b, "  SQL (HTTP)    %s://%s\n", scheme, http)
	fmt.Fprintf(&b, "  SQL (native)  %s\n", dialable(c.reserved.native))
	fmt.Fprintf(&b, "  Admin (gRPC)  %s\n", admin)
	if c.reserved.metrics != nil {
		fmt.Fprintf(&b, "  Metrics       %s://%s/metrics\n", scheme, dialable(c.reserved.metrics))
	}
	if c.reserved.kafka != nil {
		fmt.Fprintf(&b, "  Kafka         %s\n", dialable(c.reserved.kafka))
	}
	fmt.Fprintf(&b, "  Storage       %s\n", cmp.Or(c.cfg.S3, filepath.Join(c.cfg.Dir, "s3")))
	fmt.Fprintf(&b, "  Logs          %s\n\n", c.logDir)
	fmt.Fprintf(&b, "Try, in another terminal:\n\n")
	fmt.Fprintf(&b, "  %s sql%s %q\n", program, httpFlag, query)
	fmt.Fprintf(&b, "  %s scale%s %d\n", program, adminFlag, min(c.cfg.Nodes+1, maxNodes))
	fmt.Fprintf(&b, "  %s status%s\n\n", program, adminFlag)
	return b.String()
}

func (c Config) clientTLSFlags() string {
	// A client that trusts the certificate itself needs no authority.
	flags := " --tls-ca " + cmp.Or(c.TLS.CA, c.TLS.Cert)
	if c.TLS.ServerName != "" {
		flags += " --tls-server-name " + c.TLS.ServerName
	}
	return flags
}

// invocation is how the user would run this program again.
func invocation(arg0 string) string {
	if strings.Contains(arg0, "/go-build") {
		return "go run ./cmd/tidehouse"
	}
	return arg0
}
