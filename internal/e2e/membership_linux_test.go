package e2e_test

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/need"
)

func (u *user) refused(code int, text string, args ...string) {
	u.t.Helper()
	if got := u.try(args...); got.code != code || !strings.Contains(got.stderr, text) {
		u.t.Errorf("tendril %s: got %+v, want exit code %d and %q", strings.Join(args, " "), got, code, text)
	}
}

func TestCredentialsWithNoDaemon(t *testing.T) {
	u := newUser(t)
	words := func(line string) []string { return strings.Fields("--state-dir state " + line) }
	u.refused(1, "run `tendril init`", words("credential list")...)
	wantInOrder(t, u.run(words("init --name r1 --domain Example.NET")...), "r1 is the supervisor of example.net")
	u.refused(1, "already holds a node", words("init --name r1")...)

	u.run(words("credential issue alice --role Propose,read-only --role validate --tenant blue --out alice")...)
	u.run(words("credential issue alice --role approve --out second")...)
	for _, file := range []string{"alice/alice.key", "alice/alice.pem", "alice/ca.pem", "state/operator.key"} {
		if info, err := os.Stat(filepath.Join(u.home, file)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s: %v, %v", file, info, err)
		}
	}
	u.refused(4, "all five duties", words("credential issue alice --role execute --out third")...)
	u.refused(2, `unknown role "root"`, words("credential issue bob --role root")...)
	u.refused(2, "--tenant is empty", words("credential issue bob --role propose --tenant=")...)
	u.refused(4, "needs the role admin", words("invite --cert alice/alice.pem --key alice/alice.key")...)
	u.run(words("credential issue alice --role execute --out third --all-duties night-shift")...)
	wantInOrder(t, u.run(words("credential list")...), "operator", "alice", "propose,read-only,validate", "blue", "all duties, by operator: night-shift")

	if got := u.run(words("credential revoke alice --json")...); strings.Count(got, `"revoked":`) != 3 || strings.Count(got, "\n") != 3 {
		t.Errorf("revoked %s", got)
	}
	u.refused(1, "is the supervisor", words("revoke r1")...)
	token := strings.TrimSpace(u.run(words("invite r2")...))
	u.refused(2, "--interface", "join", "--state-dir", "new", token)
	u.refused(1, "cut short or mistyped", "join", "--state-dir", "new", token[:60])
}

// wipe leaves a router with no address, no route and no way to send a packet.
const wipe = `set -e
ip address flush scope global; ip address flush scope link; ip address flush dev lo; ip route flush table all
echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6; echo 0 >/proc/sys/net/ipv4/ip_forward
nft 'add table inet t; add chain inet t in { type filter hook input priority 0; policy drop; }; add chain inet t out { type filter hook output priority 0; policy drop; }'`

func (u *user) wipeDataPlane(nodes ...string) {
	u.t.Helper()
	need.Program(u.t, "ip")
	need.Program(u.t, "nft")
	for _, node := range nodes {
		u.run(in(node, "sh", "-c", wipe)...)
	}
}

func TestANodeStartsOnAWipedRouter(t *testing.T) {
	u := newUser(t)
	u.run("lab", "up", "line:2")
	u.wipeDataPlane("r2")
	u.run("lab", "restart", "r2")
	eventually(t, "the node answers", func() bool { return u.try(in("r1", "tendril", "--node", "r2", "status")...).code == 0 })

	u.run(in("r2", "sh", "-c", "nft flush ruleset && ip address add 127.0.0.1/8 dev lo")...)
	u.run(in("r2", "tendril", "status", "--server", "127.0.0.1:8443")...)
}

func TestJoinWithOnlyACableAndRevoke(t *testing.T) {
	u := newUser(t)
	u.run("lab", "up", "line:3")
	u.run("lab", "kill", "r3") // its machine stands in for a new one, two hops from the supervisor
	u.wipeDataPlane("r2", "r3")
	token := strings.TrimSpace(u.run(in("r2", "tendril", "invite", "edge")...))
	wantInOrder(t, u.run(in("r3", "tendril", "join", "--state-dir", "edge", "--interface", "eth1", token)...), "edge is a member")
	u.refused(1, "already been used, by edge", in("r3", "tendril", "join", "--state-dir", "again", "--interface", "eth1", token)...)

	u.run(in("r3", "sh", "-c", "setsid tendril run --state-dir edge --interface eth1 >edge.log 2>&1 &")...)
	answers := func() bool { return u.try(in("r1", "tendril", "--node", "edge", "status")...).code == 0 }
	eventually(t, "the new node answers", answers)
	wantInOrder(t, u.run(in("r3", "tendril", "--state-dir", "edge", "status")...), "edge")

	u.run(in("r2", "tendril", "revoke", "edge")...)
	eventually(t, "its neighbour drops it", func() bool { return strings.Contains(u.run(in("r2", "tendril", "peers")...), "revoked") })
	if answers() {
		t.Error("the revoked node still answers")
	}
}

func TestSSHIntoARouterWhoseDataPlaneIsWiped(t *testing.T) {
	u := newUser(t)
	for _, program := range []string{"ssh", "ssh-keygen", "unshare", "mount"} {
		need.Program(t, program)
	}
	// A lab's root is no real root, so sshd runs as an ordinary user that only it can see.
	u.save("passwd", fmt.Appendf(nil, "admin:x:1000:1000::%s:/bin/sh\n", u.home))
	u.save("sshd.sh", fmt.Appendf(nil, `cd %s && mount --bind passwd /etc/passwd && exec unshare --map-user=1000 --map-group=1000 %s -i \
		-f /dev/null -E sshd.log -h "$PWD/host" -o AuthorizedKeysFile="$PWD/key.pub" -o StrictModes=no`, u.home, need.Program(t, "sshd")))
	config := u.save("r3.yaml", fmt.Appendf(nil, "membership:\n  expose:\n    - 22=exec:unshare --mount sh %s/sshd.sh\n", u.home))
	u.run("lab", "up", "line:3", "--config", "r3="+config)
	u.run(in("r1", "sh", "-c", "ssh-keygen -qt ed25519 -N '' -f host && ssh-keygen -qt ed25519 -N '' -f key && echo r3 $(cat host.pub) >known")...)
	u.run(in("r1", "tendril", "credential", "issue", "alice", "--role", "dial")...)
	u.wipeDataPlane("r1", "r2", "r3")

	ssh := func(command string) []string {
		return in("r1", "ssh", "-F", "/dev/null", "-i", "key", "-o", "BatchMode=yes", "-o", "UserKnownHostsFile=known",
			"-o", "ProxyCommand=tendril dial --cert alice.pem --key alice.key %h:%p", "admin@r3", command)
	}
	upload, text := u.command(ssh("uname -n; ls /sys/class/net; sha256sum")...), strings.Repeat("configuration\n", 300_000)
	upload.Stdin = strings.NewReader(text)
	wantInOrder(t, u.succeeded(u.finish(upload), upload.Args).stdout, "r3\neth1\n", fmt.Sprintf("%x", sha256.Sum256([]byte(text))))
	u.refused(4, "r2 does not expose port 22", in("r1", "tendril", "dial", "r2:22")...)

	session := u.command(ssh("echo in; exec sleep 1000")...)
	stdout, _ := session.StdoutPipe()
	stderr, _ := session.StderrPipe()
	if err := session.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	u.run(in("r2", "tendril", "revoke", "alice")...)
	if why, _ := io.ReadAll(stderr); session.Wait() == nil || line != "in\n" || !strings.Contains(string(why), "alice has been revoked") {
		t.Errorf("the session printed %q and ended with %q", line, why)
	}
}
