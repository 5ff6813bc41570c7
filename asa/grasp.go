package asa

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tendril/tendril/acp/plain"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/local"
)

// GRASPConfig says where GRASP runs besides the ACP, and how outside agents reach it.
type GRASPConfig struct {
	// Plain names the interfaces on which to speak GRASP with no security.
	Plain []string `yaml:"plain"`

	// Socket is the path of the socket for outside agents, or "none".
	// Empty means [local.PathFor] the state directory or, for the node of a
	// systemd service, grasp.sock in its $RUNTIME_DIRECTORY.
	Socket string `yaml:"socket"`
}

type graspPart struct {
	grasp *grasp.Engine // in the ACP
}

// GRASP returns the node's engine in the ACP, for agents in this process.
func (n *Node) GRASP() *grasp.Engine { return n.grasp }

func (n *Node) wireGRASP(context.Context) error {
	n.grasp = grasp.New(n.acp, grasp.Options{Logger: n.logger})
	n.run("GRASP", n.grasp.Run)

	// An engine of its own keeps the plain interfaces and the ACP apart.
	var insecure *grasp.Engine
	if names := n.cfg.GRASP.Plain; len(names) > 0 {
		network, err := plain.Open(names...)
		if err != nil {
			return err
		}
		n.onClose(network.Close)
		insecure = grasp.New(network, grasp.Options{Logger: n.logger})
		n.run("plain GRASP", insecure.Run)
		n.logger.Warn("speaking GRASP with no security", "interfaces", names, "address", network.Addr())
	}

	server := local.NewServer(n.grasp, insecure)
	n.serveGRASPPipe(server)
	return n.serveGRASPSocket(server)
}

func (n *Node) serveGRASPSocket(server *local.Server) error {
	given := n.cfg.GRASP.Socket
	if given == "none" || n.cfg.NoSockets {
		return nil
	}
	listener, err := local.Listen(cmp.Or(given, usualGRASPSocket(n.dir.Path())))
	if err != nil && given != "" {
		return fmt.Errorf("GRASP socket: %w", err)
	} else if err != nil { // nobody asked for it, and the node is whole without it
		n.logger.Warn("outside agents have no GRASP socket; name a path with --grasp-socket", "error", err)
		return nil
	}
	n.onClose(func() error {
		listener.Close() // Serve has done so, unless the node never ran
		return nil
	})
	n.run("GRASP socket", func(ctx context.Context) error { return server.Serve(ctx, listener) })
	return nil
}

// usualGRASPSocket gives systemd's runtime directory only to the node in the
// default state directory: others, such as a lab's, inherit the variable too.
func usualGRASPSocket(stateDir string) string {
	if dirs := filepath.SplitList(os.Getenv("RUNTIME_DIRECTORY")); len(dirs) > 0 && stateDir == filepath.Clean(statedir.Default()) {
		return filepath.Join(dirs[0], "grasp.sock")
	}
	return local.PathFor(stateDir)
}
