package metasvc

import (
	"slices"
	"strings"
	"testing"

	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

func TestUnguardedAddressIsRefused(t *testing.T) {
	for want, cfg := range map[string]Config{
		"TIDEHOUSE_SECRET": {Listen: ":7070"},
		"needs a loopback": {Listen: ":7070", Secret: "s", OpenAdmin: "nodes"},
		"nodes or all":     {Listen: "127.0.0.1:7070", Secret: "s", OpenAdmin: "some"},
	} {
		if _, err := cfg.openMethods(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhichCallsNeedNoSecret(t *testing.T) {
	methods := []string{adminv1.AdminService_Scale_FullMethodName, adminv1.AdminService_Backup_FullMethodName, clusterv1.MetaService_Heartbeat_FullMethodName}
	for mode, want := range map[string][]string{"": nil, "nodes": methods[:1], "all": methods[:2]} {
		open, err := Config{Listen: "127.0.0.1:7070", Secret: "s", OpenAdmin: mode}.openMethods()
		got := slices.DeleteFunc(slices.Clone(methods), func(method string) bool {
			return !slices.ContainsFunc(open, func(prefix string) bool { return strings.HasPrefix(method, prefix) })
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v; want %v", mode, got, err, want)
		}
	}
}
