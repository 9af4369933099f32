package plainengine

import (
	"context"
	"crypto/rand"
	"fmt"
	"html"
	"os"
	"path/filepath"

	"github.com/tidehouse/tidehouse/internal/clickhouse/engineproc"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
)

// The session on the engine's terminal must be the user default, without a password. It takes the only session allowed.
const privateConfig = `<clickhouse>
  <path>%[1]s/data/</path>
  <listen_host>127.0.0.1</listen_host>
  <tcp_port>0</tcp_port>
  <http_port>0</http_port>
  <max_table_size_to_drop>0</max_table_size_to_drop>
  <users_config>%[1]s/config.xml</users_config>
  <profiles>
    <default>
      <async_insert>0</async_insert>
      <http_receive_timeout>3600</http_receive_timeout>
      <http_send_timeout>3600</http_send_timeout>
    </default>
    <terminal><max_sessions_for_user>1</max_sessions_for_user></terminal>
  </profiles>
  <users>
    <default>
      <password/><networks><ip>127.0.0.1</ip></networks><profile>terminal</profile>
      <grants><query>GRANT SYSTEM LISTEN ON *.*</query></grants>
    </default>
    <owner><password>%[2]s</password><networks><ip>127.0.0.1</ip></networks><profile>default</profile></owner>
  </users>
</clickhouse>`

// StartPrivate is Start for a server that only the returned client can log in to. dir must be closed to other users.
func StartPrivate(ctx context.Context, library, dir string) (*engineproc.Process, sqlclient.Client, error) {
	client := sqlclient.Client{User: "owner", Password: rand.Text()}
	config := fmt.Appendf(nil, privateConfig, html.EscapeString(dir), client.Password)
	if err := os.WriteFile(filepath.Join(dir, "config.xml"), config, 0o600); err != nil {
		return nil, client, err
	}
	p, err := engineproc.Start(ctx, library, dir, "127.0.0.1")
	if err == nil {
		client.Addr = p.HTTP
	}
	return p, client, err
}
