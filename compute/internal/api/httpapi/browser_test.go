package httpapi

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestOnlyDriversAndOwnPagesRunStatements(t *testing.T) {
	const own, other, browser = "http://127.0.0.1:8123/?query=SELECT+1", "Origin: http://other.example", "User-Agent: Mozilla/5.0"
	const named, basic = "http://other.example/?query=SELECT+1", "Authorization: Basic YTpi"
	for name, c := range map[string]struct {
		url     string
		headers []string
		runs    bool
	}{
		"a driver":                        {own, nil, true},
		"a driver, by a name":             {named, nil, false},
		"the same, with a password":       {named, []string{basic}, true},
		"a driver, by an allowed name":    {"http://sql.example/?query=SELECT+1", nil, true},
		"a page that passes for a driver": {named, []string{"User-Agent: curl/8", "X-Forwarded-Host: localhost"}, false},
		"the console":                     {own, []string{"Sec-Fetch-Site: same-origin", "Origin: http://127.0.0.1:8123"}, true},
		"the address bar":                 {"http://localhost:8123/?query=SELECT+1", []string{"Sec-Fetch-Site: none"}, true},
		"the console, by a name":          {named, []string{other, basic}, true},
		"a tool with a password":          {own + "&user=a&password=b", []string{other, "Sec-Fetch-Site: cross-site"}, true},
		"another site":                    {own, []string{"Sec-Fetch-Site: cross-site"}, false},
		"another port":                    {own, []string{"Sec-Fetch-Site: same-site"}, false},
		"an old browser":                  {own, []string{other}, false},
		"a sandboxed frame":               {own, []string{"Origin: null"}, false},
		"an empty password":               {own + "&password=", []string{other}, false},
		"the browser's own credentials":   {own + "&password=b", []string{other, basic}, false},
		"a name that leads here":          {named, []string{other}, false},
		"the same, which sends no origin": {named, []string{browser}, false},
	} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			r, w, node := httptest.NewRequest(method, c.url, nil), httptest.NewRecorder(), &countingNode{ready: true}
			for _, line := range c.headers {
				key, value, _ := strings.Cut(line, ": ")
				r.Header.Set(key, value)
			}
			(&Handler{Node: node, Hosts: []string{"sql.example"}}).ServeHTTP(w, r)
			if ran := node.ran > 0; ran != c.runs || !ran && w.Code != http.StatusForbidden {
				t.Errorf("%s, by %s: ran %t with status %d, want %t", name, method, ran, w.Code, c.runs)
			}
		}
	}
}

func TestAResultCannotBecomeAPage(t *testing.T) {
	w := httptest.NewRecorder()
	(&reply{w: w}).head(http.Header{"Content-Type": {"text/html"}, "Content-Security-Policy": {"script-src *"}})
	if got := w.Header().Values("Content-Security-Policy"); len(got) != 1 || !strings.HasPrefix(got[0], "sandbox") {
		t.Errorf("the policy is %q", got)
	}
}
