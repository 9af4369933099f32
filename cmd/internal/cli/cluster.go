package cli

import (
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// withStatusReply completes a command that makes one call and prints the cluster's status from the reply.
// request turns the command's operands into the call's request.
func withStatusReply[Req any, Resp interface{ GetStatus() *adminv1.ClusterStatus }](
	cmd *cobra.Command, timeout time.Duration, method adminMethod[Req, Resp], request func(operands []string) (Req, error),
) *cobra.Command {
	api, asJSON := addAdminFlags(cmd, timeout)
	cmd.RunE = func(cmd *cobra.Command, operands []string) error {
		req, err := request(operands)
		if err != nil {
			return err
		}
		reply, err := callAdmin(cmd.Context(), api, method, req)
		if err != nil {
			return err
		}
		if *asJSON {
			return printStatusJSON(cmd.OutOrStdout(), reply.GetStatus())
		}
		return printStatus(cmd.OutOrStdout(), reply.GetStatus())
	}
	return cmd
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "List the compute nodes and metads", Args: cmdline.Operands(0, 0)}
	return withStatusReply(cmd, 15*time.Second, adminv1.AdminServiceClient.Status, func([]string) (*adminv1.StatusRequest, error) {
		return &adminv1.StatusRequest{}, nil
	})
}

func scaleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "scale N",
		Short:   "Start or stop nodes until N are ready",
		Example: examples("scale 4", "scale --group dashboards --read-only 2"),
		Args:    cmdline.Operands(1, 1),
	}
	group := cmd.Flags().String("group", "", "the `name` of the compute group, if not the default one; a group that is named may go to 0")
	readOnly := cmd.Flags().Bool("read-only", false, "start the group's nodes read-only")
	return withStatusReply(cmd, 10*time.Minute, adminv1.AdminServiceClient.Scale, func(operands []string) (*adminv1.ScaleRequest, error) {
		nodes, err := strconv.ParseUint(operands[0], 10, 32)
		if err != nil || nodes == 0 && *group == "" {
			return nil, cmdline.Usagef("cannot scale to %q: want a number of nodes, at least 1", operands[0])
		}
		return &adminv1.ScaleRequest{Nodes: uint32(nodes), Group: *group, ReadOnly: *readOnly}, nil
	})
}

func drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "drain NODE",
		Short:   "Move a node's buckets away and let it leave",
		Example: examples("drain node-2"),
		Args:    cmdline.Operands(1, 1),
	}
	return withStatusReply(cmd, 10*time.Minute, adminv1.AdminServiceClient.Drain, func(operands []string) (*adminv1.DrainRequest, error) {
		return &adminv1.DrainRequest{NodeId: operands[0]}, nil
	})
}

func upgradeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "upgrade [FORMAT]",
		Short: "Write a newer stored format, for good, once all members read it",
		Args:  cmdline.Operands(0, 1),
	}
	return withStatusReply(cmd, time.Minute, adminv1.AdminServiceClient.Upgrade, func(operands []string) (*adminv1.UpgradeRequest, error) {
		if len(operands) == 0 {
			return &adminv1.UpgradeRequest{}, nil
		}
		format, err := strconv.ParseUint(operands[0], 10, 16)
		if err != nil || format == 0 {
			return nil, cmdline.Usagef("cannot upgrade to %q: want a format's number, as `tidehouse status` shows it", operands[0])
		}
		return &adminv1.UpgradeRequest{Format: uint32(format)}, nil
	})
}
