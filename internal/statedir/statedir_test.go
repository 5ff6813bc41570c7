package statedir_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/statedir"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func initAt(path string) (*statedir.Dir, error) {
	return statedir.Init(path, must(pki.NewAuthority("example.net")), "r1")
}

func TestInitMakesAPrivateSupervisor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "state")
	if _, err := statedir.Open(path); !errors.Is(err, statedir.ErrNoNode) {
		t.Errorf("before Init: %v", err)
	}
	must(initAt(path))
	dir := must(statedir.Open(path))
	keyring := must(dir.Keyring())
	if _, id, err := keyring.Trust().VerifyDER(must(dir.Operator()).Certificate.Raw); err != nil || !id.Has(pki.Admin) || !keyring.Node().Has(pki.Supervisor) {
		t.Errorf("%+v on %+v, %v", id, keyring.Node().Identity, err)
	}
	for _, name := range append(must(filepath.Glob(dir.File("*"))), path) {
		if mode := must(os.Stat(name)).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has mode %v", name, mode)
		}
	}

	check(t, os.Chmod(dir.File("node.key"), 0o644))
	_, err := dir.Keyring()
	wantError(t, err, "chmod 600")
}

func TestInitReplacesNothing(t *testing.T) {
	path := t.TempDir()
	check(t, os.WriteFile(filepath.Join(path, "ca.key"), []byte("mine"), 0o600))
	_, err := initAt(path)
	wantError(t, err, "ca.key is in the way")
	if entries := must(os.ReadDir(path)); len(entries) != 1 {
		t.Errorf("left %v", entries)
	}

	path = t.TempDir()
	var racers sync.WaitGroup
	winners := make(chan *statedir.Dir, 8)
	for range cap(winners) {
		racers.Go(func() {
			if dir, err := initAt(path); err == nil {
				winners <- dir
			}
		})
	}
	if racers.Wait(); len(winners) != 1 {
		t.Fatalf("%d of them succeeded", len(winners))
	}
	must((<-winners).Keyring())
	_, err = initAt(path)
	wantError(t, err, "already holds a node")
}

func TestDamageIsNamed(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"format", "2\r\n", "upgrade Tendril"},
		{"format", "", "does not hold a version number"},
		{"node.pem", "", "node.pem holds no certificate"},
		{"ca.pem", string(pki.EncodeCertificate(must(pki.NewAuthority("example.net")).Certificate())), "was not issued by"},
		{"revoked.crl", "x", "fetch it again"},
		{"ledger.json", "{", "cannot read the CA's ledger"},
	} {
		made := must(initAt(t.TempDir()))
		check(t, made.WriteFile(c.file, []byte(c.text)))
		dir, err := statedir.Open(made.Path())
		if err == nil {
			_, err = dir.Keyring()
		}
		if err == nil {
			_, err = must(dir.Authority()).Issue(pki.Operator())
		}
		wantError(t, err, c.want)
	}
}

func TestProvisionedNodesShareOneLedger(t *testing.T) {
	members := []statedir.Member{{Path: t.TempDir(), Name: "r1"}, {Path: t.TempDir(), Name: "r2"}}
	check(t, statedir.Provision("example.net", members))
	r1, r2 := must(statedir.Open(members[0].Path)), must(statedir.Open(members[1].Path))
	if _, err := r2.Authority(); !errors.Is(err, statedir.ErrNoAuthority) || must(r2.Operator()).Name != "operator" {
		t.Errorf("r2: %v", err)
	}

	if known := must(r2.Members()); len(known) != 2 || known[1].Name != "r1" || !known[1].Supervisor {
		t.Errorf("r2 knows %+v", known)
	}

	var writers sync.WaitGroup
	for i := range 10 {
		writers.Go(func() { must(must(r1.Authority()).IssueNode(fmt.Sprint("n", i), false)) })
	}
	writers.Wait()
	if records := must(must(r1.Authority()).Records()); records.Nodes != 12 || len(records.Issued) != 25 {
		t.Errorf("%d nodes and %d certificates", records.Nodes, len(records.Issued))
	}

	_, list, err := must(r1.Authority()).Revoke("r2")
	check(t, errors.Join(err, r2.SaveRevocations(list)))
	keyring := must(r2.Keyring())
	if _, _, err := keyring.Trust().VerifyDER(keyring.Node().Certificate.Raw); !errors.Is(err, pki.ErrRevoked) {
		t.Errorf("after a restart: %v", err)
	}
}

func TestOneDaemonAndItsSocket(t *testing.T) {
	for _, name := range []string{"short", strings.Repeat("long", 50)} {
		dir := must(initAt(filepath.Join(t.TempDir(), name)))
		unlock := must(dir.Lock())
		if _, err := dir.Lock(); !errors.Is(err, statedir.ErrLocked) {
			t.Errorf("second lock: %v", err)
		}

		check(t, dir.WriteFile("control.sock", nil)) // as if left by a crash
		l := must(dir.ListenControl())
		go func() {
			conn := must(l.Accept())
			must(io.WriteString(conn, "hello"))
			conn.Close()
		}()
		conn := must(dir.DialControl(t.Context()))
		if got := must(io.ReadAll(conn)); string(got) != "hello" {
			t.Errorf("read %q", got)
		}
		check(t, errors.Join(conn.Close(), l.Close(), unlock()))
		if _, err := dir.DialControl(t.Context()); !errors.Is(err, statedir.ErrNotRunning) {
			t.Errorf("after Close: %v", err)
		}
		check(t, must(dir.Lock())())
	}
}
