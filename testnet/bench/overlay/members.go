package overlay

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous"
)

func newMember(kind Kind, number, scratch string) (member, error) {
	switch kind {
	case Tendril:
		return newTendril()
	case Yggdrasil:
		return newYggdrasil()
	case Babel:
		return newBabel(number, scratch)
	}
	return nil, fmt.Errorf("there is no overlay %q", kind)
}

// A tendril is a whole node, as the daemon runs it. Its streams are rendezvous channels.
type tendril struct {
	addr netip.Addr
	node *asa.Node
}

const objective = "example.org:bench"

func newTendril() (*tendril, error) {
	dir, err := statedir.Open(os.Getenv("TENDRIL_STATE_DIR"))
	if err != nil {
		return nil, err
	}
	keyring, err := dir.Keyring()
	if err != nil {
		return nil, err
	}
	return &tendril{addr: keyring.Node().Address}, nil
}

func (t *tendril) address() netip.Addr { return t.addr }

func (t *tendril) start(ctx context.Context) (err error) {
	t.node, err = asa.Start(ctx, asa.Config{StateDir: os.Getenv("TENDRIL_STATE_DIR"), ACP: asa.ACPConfig{Interfaces: []string{"eth*"}}})
	if err != nil {
		return err
	}
	l, err := rendezvous.Listen(t.node.GRASP(), rendezvous.Objective{Name: objective})
	if err == nil {
		go serve(l.Net())
	}
	return err
}

func (t *tendril) ping(ctx context.Context, to netip.Addr) error {
	_, err := t.node.ACP().Ping(ctx, to)
	return err
}

func (t *tendril) dial(ctx context.Context, to netip.Addr, c grasp.Class) (net.Conn, error) {
	at := wire.IPLocator(wire.TCP, netip.AddrPortFrom(to, wire.Port))
	ch, err := rendezvous.DialLocator(ctx, t.node.GRASP(), rendezvous.Objective{Name: objective, Class: c}, at)
	if err != nil {
		return nil, err
	}
	return ch.Conn(), nil
}

// A routed member is a daemon that gives the kernel an address and routes. Its
// streams are TCP.
type routed struct {
	addr    netip.Addr
	command []string
	config  []byte
}

const port = 7 // echo, for both UDP and TCP

func newYggdrasil() (*routed, error) {
	generated, err := exec.Command("yggdrasil", "-genconf", "-json").Output()
	if err != nil {
		return nil, fmt.Errorf("yggdrasil -genconf: %w", err)
	}
	var config map[string]any
	if err := json.Unmarshal(generated, &config); err != nil {
		return nil, err
	}
	config["AdminListen"] = "none" // it is a file of the host's
	r := &routed{command: []string{"yggdrasil", "-useconf", "-loglevel", "error"}}
	if r.config, err = json.Marshal(config); err != nil {
		return nil, err
	}
	ask := exec.Command("yggdrasil", "-useconf", "-address")
	ask.Stdin = bytes.NewReader(r.config)
	addr, err := ask.Output()
	if err != nil {
		return nil, fmt.Errorf("yggdrasil -address: %w", err)
	}
	r.addr, err = netip.ParseAddr(strings.TrimSpace(string(addr)))
	return r, err
}

func newBabel(number, scratch string) (*routed, error) {
	addr, err := netip.ParseAddr("fd00:bab::" + number)
	if err != nil {
		return nil, err
	}
	if out, err := exec.Command("ip", "address", "add", addr.String(), "dev", "lo").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("ip address add: %w: %s", err, out)
	}
	// A lab shares the host's files, and babeld deletes and rewrites its state
	// file, so every path that it is given is in the scratch directory.
	file := func(kind string) string { return filepath.Join(scratch, "babeld"+number+"."+kind) }
	if err := os.WriteFile(file("conf"), []byte("redistribute local ip fd00:bab::/64 allow\nredistribute local deny\n"), 0o600); err != nil {
		return nil, err
	}
	r := &routed{addr: addr, command: []string{
		"babeld", "-h", "1", "-H", "1", "-c", file("conf"), "-S", file("state"), "-I", file("pid"), "-L", file("log"),
	}}
	interfaces, err := net.Interfaces()
	for _, ifc := range interfaces {
		if strings.HasPrefix(ifc.Name, "eth") {
			r.command = append(r.command, ifc.Name)
		}
	}
	return r, err
}

func (r *routed) address() netip.Addr { return r.addr }

func (r *routed) start(ctx context.Context) error {
	daemon := exec.CommandContext(ctx, r.command[0], r.command[1:]...)
	daemon.Stdin, daemon.Stderr = bytes.NewReader(r.config), os.Stderr
	if err := daemon.Start(); err != nil {
		return err
	}
	streams, err := net.ListenTCP("tcp6", &net.TCPAddr{Port: port})
	if err != nil {
		return err
	}
	go serve(streams)
	pings, err := net.ListenUDP("udp6", &net.UDPAddr{Port: port})
	if err != nil {
		return err
	}
	go func() {
		for buf := make([]byte, 1); ; {
			_, from, err := pings.ReadFromUDPAddrPort(buf)
			if err != nil {
				return
			}
			_, _ = pings.WriteToUDPAddrPort(buf, from) // there may be no route back yet
		}
	}()
	return nil
}

func (r *routed) ping(ctx context.Context, to netip.Addr) error {
	conn, err := net.ListenUDP("udp6", nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	for buf := make([]byte, 1); ctx.Err() == nil; {
		_, _ = conn.WriteToUDPAddrPort(buf, netip.AddrPortFrom(to, port)) // there may be no route yet
		_ = conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		if _, err := conn.Read(buf); err == nil {
			return nil
		}
	}
	return ctx.Err()
}

func (r *routed) dial(ctx context.Context, to netip.Addr, _ grasp.Class) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp6", netip.AddrPortFrom(to, port).String())
}
