package hostcheck

import "testing"

func TestOnlyNamesThatNoOtherSiteCanHavePass(t *testing.T) {
	t.Setenv(Env, "SQL.example:8123, *.svc,,")
	names := FromEnv("", "advertised.example")
	for host, want := range map[string]bool{
		"127.0.0.1:8123": true, "[::1]:8123": true, "10.0.0.1": true, "LOCALHOST.:80": true, "a.localhost": true, "": true,
		"sql.example": true, "sql.example.:9": true, "sql.tidehouse.svc:8123": true, "advertised.example": true,
		"other.example": false, "localhost.other.example": false, "notlocalhost": false, "127.0.0.1.other.example:8123": false,
		"a.sql.example": false, "svc": false, "a.svc.example": false, ".": false,
		"0.0.0.0:8123": false, "[::]": false, "[::ffff:7f00:1]": false,
	} {
		if err := names.Check(host); (err == nil) != want {
			t.Errorf("%q: got %v, want it to pass: %t", host, err, want)
		}
	}
}
