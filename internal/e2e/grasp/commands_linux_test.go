package grasp_test

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/rendezvous"
)

// wait makes a discovery that must succeed last long enough for a network to form.
const wait = " --wait 1m"

func TestCommandsAcrossTheACP(t *testing.T) {
	row := newRow(t, 3)
	for _, h := range row {
		h.daemon("--interface eth*")
	}
	near, far := row[0], row[2]
	trace := row[1].tendril("grasp trace")

	server := far.tendril(`grasp serve EX1 --sync --value {"z":[1,2.5],"a":{"hex":"00ff"}}`).await("serving")
	near.tendril("grasp sync EX1"+wait).exits(0, `{"z":[1,2.5],"a":{"hex":"00ff"}}`)
	near.tendril("grasp discover EX1 --json --count 1"+wait).exits(0, `]:7017/tcp","network":"acp"`)
	far.tendril("grasp serve EX1 --value 2").exits(1, "already served")
	far.tendril("grasp serve EX2 --value hello").exits(2, "needs quotes")
	far.tendril("grasp serve "+rendezvous.Own+"rpc --value 1").exits(1, "reserved")
	server.kill()
	near.eventually("the objective to vanish", func() bool { return near.tendril("grasp sync EX1").cmd.Wait() != nil })
	near.tendril("grasp discover EX1").exits(1, "no responder found")

	far.tendril("grasp serve EX3 --negotiate --value 100").await("serving")
	near.tendril("grasp negotiate EX3 --value 500 --then 300 --then 90"+wait).exits(0, "offered 100\noffered 100\naccepted 90\n")
	near.tendril("grasp negotiate EX3 --value 500 --dry-run --json").exits(0, `{"event":"accepted","value":100,"dry-run":true}`)
	near.tendril("grasp negotiate EX3 --value 500 --decline").exits(1, "declined")

	far.tendril("grasp serve EX4 --locator https://example.org/a2a --locator ntp.example.org:123/udp").await("serving")
	near.tendril("grasp discover EX4 --count 2"+wait).exits(0, "https://example.org/a2a", "ntp.example.org:123/udp")

	near.tendril(`grasp flood EX5 --value "news"`).exits(0)
	far.tendril("grasp watch EX5 --count 1").exits(0, `"news"  from fd`)
	far.tendril("grasp watch EX6 --timeout 10ms").exits(1)
	near.eventually("a request sent on to r2", func() bool { return near.tendril("--node r2 grasp sync EX5").cmd.Wait() == nil })
	trace.await(`M_FLOOD session=`, `"EX5" flags=F_DISC|F_SYNCH loop=63 value="news"`)

	far.tendril("listen echo:1 --echo").await("listening")
	large := `"` + strings.Repeat("x", 3<<20) + `"`
	if got := near.start("\ufeff1\r\n\r\n"+large+"\n[]", "tendril", "connect", "echo:1", "--wait=1m").exits(0); got != "1\n"+large+"\n[]\n" {
		t.Errorf("the echo is %.40q", got)
	}
	for range 5 { // the listener closes straight after the last item
		numbers := "[" + strings.Repeat("1000000,", 300_000) + "0]\n"
		if got := near.start(numbers, "tendril", "connect", "echo:1").exits(0); got != numbers {
			t.Errorf("the echo is %.40q", got)
		}
	}
	near.start("1\nhello\n", "tendril", "connect", "echo:1").exits(1, "line 2 of standard input is not JSON")
	near.start(large, "tendril", "connect", "echo:1", "--max-item-size=3000000").exits(1, "too large")
	listener := far.start(`"from far"`, "tendril", "listen", "chat:1").await("listening")
	near.start(`"from near"`, "tendril", "connect", "chat:1", "--wait=1m").exits(0, `"from far"`)
	listener.exits(0, `"from near"`)
}

func TestPlainAndTheACPStayApart(t *testing.T) {
	row := newRow(t, 3)
	inside, border, outside := row[0], row[1], row[2]
	inside.daemon("--interface eth1")
	border.daemon("--interface eth0 --plain eth1")
	outside.plainDaemon()
	for h, name := range map[*host]string{inside: "inside:1", border: "border:1", outside: "outside:1"} {
		h.tendril("grasp serve --value 1 " + name).await("serving")
	}
	border.tendril("grasp serve --value 1 --acp-only border:2").await("serving")
	for _, reachable := range []struct {
		from *host
		name string
	}{{inside, "border:1"}, {inside, "border:2"}, {outside, "border:1"}, {border, "inside:1"}, {border, "outside:1"}} {
		reachable.from.tendril("grasp sync " + reachable.name + wait).exits(0)
	}
	inside.tendril("grasp flood flood:inside --value 1").exits(0)
	outside.tendril("grasp flood flood:outside --value 1").exits(0)
	border.tendril("grasp watch flood:inside --count 1").exits(0)
	border.tendril("grasp watch flood:outside --count 1").exits(0)

	for _, p := range []*process{
		inside.tendril("grasp sync outside:1"), inside.tendril("grasp sync flood:outside"),
		outside.tendril("grasp sync inside:1"), outside.tendril("grasp sync flood:inside"), outside.tendril("grasp sync border:2"),
		outside.tendril("grasp discover --plain-only " + rendezvous.Own + "rpc"),
	} {
		p.exits(1, "no responder found")
	}
}

func TestJunkStopsNobody(t *testing.T) {
	row := newRow(t, 2)
	row[0].plainDaemon()
	row[1].plainDaemon()
	row[1].tendril("grasp serve EX1 --value 1").await("serving")
	random := rand.NewChaCha8([32]byte{})
	err := row[0].net.Do(func() error {
		for i := range 1500 {
			junk := make([]byte, i*i%3000)
			_, _ = random.Read(junk)
			for network, data := range map[string][]byte{"udp": junk, "tcp": [][]byte{junk, nil, {0x83, 4}, {0x9f}}[i%4]} {
				conn, err := net.Dial(network, "[fd00:1::2]:7017")
				if err != nil {
					return err
				}
				t.Cleanup(func() { conn.Close() })
				_, _ = conn.Write(data) // the node may have hung up
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	row[0].tendril("grasp sync EX1"+wait).exits(0, "1")
}

func TestExamples(t *testing.T) {
	row := newRow(t, 2)
	row[0].plainDaemon()
	row[1].plainDaemon()
	built := t.TempDir()
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", built, "../../../examples/grasp-serve", "../../../examples/grasp-connect").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	// An example looks for 600 ms, which a busy machine may outlast.
	shout := func(command ...string) {
		row[0].eventually("the answer", func() bool {
			p := row[0].start("", append(command, "hello", "there")...)
			return p.cmd.Wait() == nil && p.String() == "HELLO THERE\n"
		})
	}
	server := row[1].start("", filepath.Join(built, "grasp-serve")).await("listening")
	shout(filepath.Join(built, "grasp-connect"))

	if exec.Command(python, "-c", "import cbor2").Run() != nil {
		need.Missing(t, "Debian's python3-cbor2")
	}
	const agent = "../../../examples/grasp-python/agent.py"
	shout(python, agent, "connect")
	server.kill()
	row[0].start("", python, agent, "serve").await("listening")
	shout(filepath.Join(built, "grasp-connect"))
}

func TestSocketNeedsNoCredential(t *testing.T) {
	h := newRow(t, 1)[0]
	socket := h.stateDir + ".s"
	daemon := h.daemon("--grasp-socket " + socket)
	h.stateDir += ".none"
	server := h.tendril("grasp serve EX1 --value 7 --grasp-socket " + socket).await("serving")
	h.tendril("grasp sync EX1 --grasp-socket "+socket).exits(0, "7")

	_ = daemon.cmd.Process.Signal(os.Interrupt)
	daemon.exits(0)
	server.exits(1, "has stopped")
	h.tendril("grasp sync EX1 --grasp-socket "+socket).exits(1, "no node listens")
}
