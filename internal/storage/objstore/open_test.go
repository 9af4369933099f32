package objstore

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for _, c := range []struct {
		url, endpoint string
		want          address
	}{
		{"s3://b/p/q/", "", address{"s3.amazonaws.com", "b", "p/q/", true}},
		{"s3://b", "http://127.0.0.1:1/", address{"127.0.0.1:1", "b", "", false}},
		{"https://h:1/b/p", "http://ignored", address{"h:1", "b", "p/", true}},
	} {
		if got, err := parse(c.url, c.endpoint); err != nil || got != c.want {
			t.Errorf("parse(%s) = %+v, %v; want %+v", c.url, got, err, c.want)
		}
	}
	for _, bad := range []string{"", "b/p", "http://h", "s3:///p", "ftp://h/b", "http://key:hunter2@h/b", "http://h/b?s=hunter2", "key:hunter2@h/b"} {
		if _, err := parse(bad, ""); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("parse(%q): %v", bad, err)
		}
	}
}
