// Package hostcheck keeps web pages away from ports that ask for no password.
//
// A site can have its own name resolve to any address, and a browser then lets its pages read from there. Such a page
// chooses most headers of its requests, but never Host, which is the site's name.
package hostcheck

import (
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// Env names the environment variable in which an operator lists further names, separated by commas.
const Env = "TIDEHOUSE_ALLOWED_HOSTS"

// Names are those by which a port may be reached, beside addresses and localhost. A * at the start of one stands for any text.
type Names []string

// FromEnv returns the names in Env, the machine's, and those given.
func FromEnv(own ...string) (names Names) {
	machine, _ := os.Hostname() // Without one, there is none to allow.
	for name := range strings.FieldsSeq(strings.ReplaceAll(os.Getenv(Env), ",", " ") + " " + machine + " " + strings.Join(own, " ")) {
		if name = nameIn(name); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// Check refuses a Host header that somebody else's name server may have led here.
func (n Names) Check(host string) error {
	name := nameIn(host)
	if addr, err := netip.ParseAddr(name); err == nil {
		// These lead to loopback too, but browsers do not tell them which site a request comes from.
		if addr.IsUnspecified() || addr.Is4In6() {
			return fmt.Errorf("connect to 127.0.0.1 or another plain address, not to %s", name)
		}
		return nil
	}
	matches := func(allowed string) bool {
		suffix, wild := strings.CutPrefix(allowed, "*")
		return name == allowed || wild && strings.HasSuffix(name, suffix)
	}
	// A browser always names a host.
	if host == "" || matches("localhost") || matches("*.localhost") || slices.ContainsFunc(n, matches) {
		return nil
	}
	return fmt.Errorf("connect by IP address or as localhost, or add %.255q to the server's %s", name, Env)
}

func nameIn(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}
