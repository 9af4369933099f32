package metasvc

import (
	"errors"
	"fmt"

	"github.com/tidehouse/tidehouse/internal/net/rpc"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// openMethods checks that the address is guarded, and returns how the names of the methods that need no secret begin.
// MetaService is never among them: a heartbeat's reply holds the key to every engine.
func (c Config) openMethods() ([]string, error) {
	const reflection = "/grpc.reflection."
	switch local := rpc.IsLoopback(c.Listen); {
	case !local && c.Secret+c.SecretFile == "":
		return nil, fmt.Errorf("%s is not a loopback address: set %s to listen on it", c.Listen, rpc.SecretEnv)
	case c.OpenAdmin == "":
		return nil, nil
	case !local:
		return nil, errors.New("--open-admin needs a loopback address")
	case c.OpenAdmin == "all":
		return []string{reflection, "/" + adminv1.AdminService_ServiceDesc.ServiceName + "/"}, nil
	case c.OpenAdmin == "nodes":
		return []string{
			reflection, adminv1.AdminService_Status_FullMethodName, adminv1.AdminService_BucketMap_FullMethodName,
			adminv1.AdminService_Watch_FullMethodName, adminv1.AdminService_Scale_FullMethodName, adminv1.AdminService_Drain_FullMethodName,
		}, nil
	}
	return nil, fmt.Errorf("--open-admin must be nodes or all, not %q", c.OpenAdmin)
}
