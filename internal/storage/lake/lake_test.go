package lake

import (
	"strings"
	"testing"
)

func TestParseURLFindsTheBucket(t *testing.T) {
	for address, want := range map[string]string{
		"s3://b/t/":                                  " s3://b/t",
		"http://127.0.0.1:9000/b/a%20b":              "http://127.0.0.1:9000 s3://b/a b",
		"https://s3.eu-west-1.amazonaws.com/b/t":     "https://s3.eu-west-1.amazonaws.com s3://b/t",
		"https://my.b.s3.eu-west-1.amazonaws.com/t/": "https://s3.eu-west-1.amazonaws.com s3://my.b/t",
	} {
		if endpoint, location, err := ParseURL(address); err != nil || endpoint+" "+location != want {
			t.Errorf("%s gives %s %s, %v; want %s", address, endpoint, location, err, want)
		}
	}
	for _, address := range []string{"file:///b/t", "/b/t", "http://user:hush@host/b/t", "http://host/b/t?sign=hush"} {
		if _, _, err := ParseURL(address); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s gives the error %v", address, err)
		}
	}
}

func TestFilesOfACopiedTableAreFoundWhereItLies(t *testing.T) {
	f := &Files{access: Access{Endpoint: "http://host"}, written: "s3a://old/t", moved: "s3://new/copy"}
	for name, want := range map[string]string{
		"s3a://old/t/data/a%2F": "http://host/new/copy/data/a%252F", "s3a://old/t2/a": "http://host/old/t2/a", "s3a://old/t": "http://host/new/copy", "file:///t/a": "", "/t/a": "",
	} {
		if got, err := f.URL(name); (err != nil) != (want == "") || err == nil && got != want {
			t.Errorf("%s is at %s, %v; want %q", name, got, err, want)
		}
	}
}
