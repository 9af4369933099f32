// Package plainengine runs one stock ClickHouse server on a local disk: the reference that tests and
// benchmarks hold Tidehouse against.
package plainengine

import (
	"context"
	"fmt"
	"html"
	"os"
	"path/filepath"

	"github.com/tidehouse/tidehouse/internal/clickhouse/engineproc"
)

// config has a server's defaults where `clickhouse local` has others. Inserts are synchronous, as Tidehouse's are.
const config = `<clickhouse>
  <path>%[1]s/data/</path>
  <listen_host>127.0.0.1</listen_host>
  <tcp_port>0</tcp_port>
  <http_port>0</http_port>
  <users_config>%[1]s/config.xml</users_config>
  <profiles><default>
    <implicit_select>0</implicit_select>
    <allow_introspection_functions>0</allow_introspection_functions>
    <storage_file_read_method>pread</storage_file_read_method>
    <async_insert>0</async_insert>
  </default></profiles>
  <users><default><password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile></default></users>
  %[2]s
</clickhouse>`

// Start runs a server in dir, an absolute path, for the user "default" without a password. extra is further
// XML for its configuration.
func Start(ctx context.Context, library, dir, extra string) (*engineproc.Process, error) {
	if err := os.WriteFile(filepath.Join(dir, "config.xml"), fmt.Appendf(nil, config, html.EscapeString(dir), extra), 0o600); err != nil {
		return nil, err
	}
	return engineproc.Start(ctx, library, dir, "127.0.0.1")
}
