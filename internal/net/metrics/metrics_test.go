package metrics

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/tidehouse/tidehouse/internal/net/secret"
)

func TestProfilesNeedTheSecretOrALoopbackPort(t *testing.T) {
	for _, c := range []struct {
		addr, secret, header string
		want                 int
	}{
		{"127.0.0.1:1", "", "", http.StatusOK},
		{":1", "", "", http.StatusForbidden},
		{"0.0.0.0:1", "", "Bearer ", http.StatusForbidden},
		{"127.0.0.1:1", "s", "", http.StatusUnauthorized},
		{":1", "s", "Bearer other", http.StatusUnauthorized},
		{":1", "s", "Bearer s", http.StatusOK},
	} {
		req, reply := httptest.NewRequest(http.MethodGet, ProfilesPath, nil), httptest.NewRecorder()
		req.Header.Set("Authorization", c.header)
		if (Port{Addr: c.addr, Secret: secret.Fixed(c.secret)}).guard(profiles()).ServeHTTP(reply, req); reply.Code != c.want {
			t.Errorf("%+v: got HTTP %d", c, reply.Code)
		}
	}
}
