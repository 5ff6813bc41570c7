// Package netconftest gives tests a real NETCONF device: Yuma123's netconfd,
// behind an SSH server on loopback that can lose or delay what it carries.
package netconftest

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/tendril/tendril/asa/tools/netconf"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/unixsocket"
)

// Password logs in to any server, as the key in its Device does.
const Password = "open sesame"

// A Fate is what becomes of a request on its way to the device.
type Fate int

// The fates. Both losses end the connection.
const (
	Deliver Fate = iota
	LoseRequest
	LoseReply
)

// A Server is a device that lasts until its test ends.
type Server struct {
	// Device is how to reach it.
	Device netconf.Device

	dir, subsystem string
	intercept      atomic.Pointer[func(string) Fate]
}

// netconfd has fixed paths under /tmp and the home directory, and unlinks
// /tmp/ncxserver.sock whatever its flags say. So it sees only its own directory there.
const confine = `mount --bind "$PWD" ~root && mount --bind "$PWD" /tmp && cd /tmp && HOME=/tmp exec "$@"`

// Start starts a device that implements one YANG module, and has the given XML as its configuration.
func Start(t testing.TB, name, module, text, config string, flags ...string) *Server {
	t.Helper()
	s := &Server{dir: t.TempDir(), subsystem: need.Program(t, "netconf-subsystem")}
	unshare := []string{need.Program(t, "unshare"), "--map-root-user", "--mount", "--net", "--pid", "--kill-child"}
	if exec.Command(unshare[0], append(unshare[1:], "true")...).Run() != nil {
		need.Missing(t, "user namespaces")
	}
	write := func(name, content string) string {
		path := filepath.Join(s.dir, name)
		check(t, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	write(module+".yang", text)
	write("startup-cfg.xml", `<config xmlns="urn:ietf:params:xml:ns:netconf:base:1.0">`+config+`</config>`)
	write("empty.conf", "netconfd {\n}\n")
	s.boot(t, exec.Command(unshare[0], slices.Concat(unshare[1:], []string{
		"sh", "-c", confine, "sh", need.Program(t, "netconfd"), "--config=/tmp/empty.conf",
		"--module=/tmp/" + module + ".yang", "--startup=/tmp/startup-cfg.xml", "--superuser=admin",
	}, flags)...))

	_, hostKey := newKey(t)
	userPEM, userKey := newKey(t)
	s.Device = netconf.Device{
		Name: name, Address: s.listen(t, hostKey, userKey.PublicKey()), User: "admin",
		KeyFile: write("user.key", userPEM), HostKey: string(ssh.MarshalAuthorizedKey(hostKey.PublicKey())),
	}
	return s
}

// Intercept has f decide on each request from now on. It may also block, to delay one.
func (s *Server) Intercept(f func(request string) Fate) { s.intercept.Store(&f) }

// Change sets or deletes a node as someone else would, on a session of their own.
func (s *Server) Change(t testing.TB, op, path, xml string) {
	t.Helper()
	tool, err := netconf.New([]netconf.Device{s.Device})
	check(t, err)
	defer tool.Close()
	diff, err := tool.Diff(t.Context(), netconf.Params{Device: s.Device.Name, Path: path, XML: xml}.Action(op))
	check(t, err)
	check(t, tool.Apply(t.Context(), diff))
	check(t, tool.Commit(t.Context(), diff))
}

func (s *Server) boot(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	check(t, err)
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = s.dir, log, log, []string{"PATH=" + os.Getenv("PATH")}
	check(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // it is always killed
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-ended
	})
	for {
		if unixsocket.Probe(t.Context(), filepath.Join(s.dir, "ncxserver.sock")) == nil {
			return
		}
		select {
		case <-ended:
			output, _ := os.ReadFile(log.Name())
			t.Fatalf("netconfd ended:\n%s", output)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (s *Server) listen(t testing.TB, hostKey ssh.Signer, user ssh.PublicKey) string {
	t.Helper()
	admit := func(ok bool) (*ssh.Permissions, error) {
		if !ok {
			return nil, errors.New("wrong credential")
		}
		return &ssh.Permissions{}, nil
	}
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			return admit(string(key.Marshal()) == string(user.Marshal()))
		},
		PasswordCallback: func(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
			return admit(string(password) == Password)
		},
	}
	config.AddHostKey(hostKey)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { conn.Close() })()
				s.serve(conn, config)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}

// serve does for one connection what sshd would.
func (s *Server) serve(conn net.Conn, config *ssh.ServerConfig) {
	_, channels, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	opened, ok := <-channels
	if !ok {
		return
	}
	channel, requests, err := opened.Accept()
	if err != nil {
		return
	}
	if request, ok := <-requests; !ok || request.Reply(request.Type == "subsystem", nil) != nil {
		return
	}
	cmd := exec.Command(s.subsystem, "--ncxserver-sockname=830@ncxserver.sock")
	cmd.Dir, cmd.Env = s.dir, []string{"USER=admin", "SSH_CONNECTION=127.0.0.1 1 127.0.0.1 830"}
	replies := &wire{Writer: channel, conn: conn}
	cmd.Stdout = replies
	stdin, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return
	}
	s.carry(channel, stdin, replies)
	_ = cmd.Process.Kill() // it may have ended
	_ = cmd.Wait()         // with that signal
}

func (s *Server) carry(from io.Reader, to io.Writer, replies *wire) {
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		fate := Deliver
		if f := s.intercept.Load(); f != nil {
			fate = (*f)(string(buffer[:n]))
		}
		if fate == LoseRequest {
			return
		}
		replies.cut.Store(fate == LoseReply)
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// A wire carries replies. Once cut, it hangs up in place of the next.
type wire struct {
	io.Writer
	conn net.Conn
	cut  atomic.Bool
}

func (w *wire) Write(reply []byte) (int, error) {
	if w.cut.Load() {
		return len(reply), w.conn.Close()
	}
	return w.Writer.Write(reply)
}

func newKey(t testing.TB) (string, ssh.Signer) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	check(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	check(t, err)
	return string(pem.EncodeToMemory(block)), signer
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
