package dial_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/dial"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/rpctest"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// expose returns a domain whose second node exposes the ports, and what that node audits.
func expose(t *testing.T, ports ...string) (*rpctest.Domain, chan eventlog.Event) {
	d, audited := rpctest.Line(t, "r1", "r2"), make(chan eventlog.Event, 1000)
	must.Do(dial.Register(d.Nodes[1].Mux, "r2", ports, func(e eventlog.Event) { audited <- e }))
	return d, audited
}

// shout answers each connection, once it has read all of it, in upper case.
func shout(t *testing.T, network, address string) net.Addr {
	l := must.Get(net.Listen(network, address))
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				text, _ := io.ReadAll(conn) // the test judges the answer
				_, _ = io.WriteString(conn, strings.ToUpper(string(text)))
			}()
		}
	}()
	return l.Addr()
}

func TestEachKindOfPort(t *testing.T) {
	t.Chdir(t.TempDir())
	tcp := shout(t, "tcp", "127.0.0.1:0").(*net.TCPAddr)
	ports := map[uint16]string{
		uint16(tcp.Port): strconv.Itoa(tcp.Port),
		2:                "2=" + tcp.String(),
		3:                "3=unix:" + shout(t, "unix", "socket").String(),
		4:                "4=exec:" + need.Program(t, "tr") + " a-z A-Z",
	}
	for number, port := range ports {
		d, audited := expose(t, port)
		stream := must.Get(dial.Open.Call(t.Context(), d.Client(d.Nodes[0], pki.Operator()).On("r2"), dial.Input{Port: number}))
		var out strings.Builder
		if err := dial.Copy(t.Context(), stream, strings.NewReader(strings.Repeat("ab", 1<<19)), &out); err != nil || out.String() != strings.Repeat("AB", 1<<19) {
			t.Errorf("%s: %d bytes, %v", port, out.Len(), err)
		}
		if e := <-audited; e.Actor != "operator" || e.Object != port {
			t.Errorf("audited %+v", e)
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	hidden := uint16(shout(t, "tcp", "127.0.0.1:0").(*net.TCPAddr).Port)
	d, _ := expose(t, "1=unix:"+shout(t, "unix", "socket").String(), "2=unix:absent")
	operator := d.Client(d.Nodes[0], pki.Operator()).On("r2")
	refused := func(client *rpc.Client, port uint16, text string) {
		t.Helper()
		if _, err := dial.Open.Call(t.Context(), client, dial.Input{Port: port}); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	refused(d.Nodes[0].Client("r2"), 1, "needs the role dial")
	refused(d.Client(d.Nodes[1], pki.Identity{Name: "bob", Kind: pki.Person, Roles: []pki.Role{pki.Admin}}), 1, "needs the role dial")
	refused(operator, hidden, fmt.Sprint("r2 does not expose port ", hidden))
	refused(operator, 2, "nothing answers behind port 2 of r2")

	var stream *rpc.Stream
	for range 128 {
		stream = must.Get(dial.Open.Call(t.Context(), operator, dial.Input{Port: 1}))
	}
	refused(operator, 1, "already carries 128 streams")
	stream.Close()
	eventually(t, func() bool {
		_, err := dial.Open.Call(t.Context(), operator, dial.Input{Port: 1})
		return err == nil
	})
}

func TestCommandEndsWithItsStream(t *testing.T) {
	t.Chdir(t.TempDir())
	must.Do(os.WriteFile("stubborn", []byte("echo $$; exec sleep 1000"), 0o600))
	d, _ := expose(t, "1=exec:"+need.Program(t, "sh")+" stubborn")
	stream := must.Get(dial.Open.Call(t.Context(), d.Client(d.Nodes[1], pki.Operator()), dial.Input{Port: 1}))
	var pid int
	must.Get(fmt.Fscanln(stream, &pid))
	stream.Close()
	eventually(t, func() bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) })
}

func TestCommandThatEndsBeforeItsInput(t *testing.T) {
	t.Chdir(t.TempDir())
	must.Do(os.WriteFile("broken", []byte("echo no host key >&2; exit 3"), 0o600))
	must.Do(os.WriteFile("brief", []byte("exec <&-; sleep 0.1; echo goodbye; exit 255"), 0o600))
	sh := need.Program(t, "sh")
	d, _ := expose(t, "1=exec:"+sh+" broken", "2=exec:"+sh+" brief")
	client := d.Client(d.Nodes[1], pki.Operator())
	talk := func(port uint16) (string, error) {
		var out strings.Builder
		stream := must.Get(dial.Open.Call(t.Context(), client, dial.Input{Port: port}))
		err := dial.Copy(t.Context(), stream, strings.NewReader(strings.Repeat("a", 1<<20)), &out)
		return out.String(), err
	}
	if _, err := talk(1); err == nil || !strings.Contains(err.Error(), `exit status 3, saying "no host key"`) {
		t.Errorf("a command that fails: %v", err)
	}
	if out, err := talk(2); err != nil || out != "goodbye\n" {
		t.Errorf("a command that stops reading: %q, %v", out, err)
	}
}

func TestBadPorts(t *testing.T) {
	for _, ports := range []string{"", "0", "65536", "ssh", "22=", "22=router:22", "22=exec:", "22=unix: ", "22, 22=unix:s"} {
		if err := dial.Register(rpc.NewMux(), "r1", strings.Split(ports, ","), nil); err == nil || !strings.Contains(err.Error(), "expose") {
			t.Errorf("%q: %v", ports, err)
		}
	}
}

func eventually(t *testing.T, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting")
		}
	}
}
