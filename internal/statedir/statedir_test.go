package statedir_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/statedir"
)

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
	return statedir.Init(path, must.Get(pki.NewAuthority("example.net")), "r1")
}

func TestInitMakesAPrivateSupervisor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "state")
	if _, err := statedir.Open(path); !errors.Is(err, statedir.ErrNoNode) {
		t.Errorf("before Init: %v", err)
	}
	must.Get(initAt(path))
	dir := must.Get(statedir.Open(path))
	keyring := must.Get(dir.Keyring())
	if _, id, err := keyring.Trust().VerifyDER(must.Get(dir.Operator()).Certificate.Raw); err != nil || !id.Has(pki.Admin) || !keyring.Node().Has(pki.Supervisor) {
		t.Errorf("%+v on %+v, %v", id, keyring.Node().Identity, err)
	}
	for _, name := range append(must.Get(filepath.Glob(dir.File("*"))), path) {
		if mode := must.Get(os.Stat(name)).Mode(); mode&0o077 != 0 {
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
	if entries := must.Get(os.ReadDir(path)); len(entries) != 1 {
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
	must.Get((<-winners).Keyring())
	_, err = initAt(path)
	wantError(t, err, "already holds a node")
}

func TestDamageIsNamed(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"format", "2\r\n", "upgrade Tendril"},
		{"format", "", "does not hold a version number"},
		{"node.pem", "", "node.pem holds no certificate"},
		{"ca.pem", string(pki.EncodeCertificate(must.Get(pki.NewAuthority("example.net")).Certificate())), "was not issued by"},
		{"revoked.crl", "x", "fetch it again"},
		{"ledger.json", "{", "cannot read the CA's ledger"},
	} {
		made := must.Get(initAt(t.TempDir()))
		check(t, made.WriteFile(c.file, []byte(c.text)))
		dir, err := statedir.Open(made.Path())
		if err == nil {
			_, err = dir.Keyring()
		}
		if err == nil {
			_, err = must.Get(dir.Authority()).Issue(pki.Operator())
		}
		wantError(t, err, c.want)
	}
}

func TestProvisionedNodesShareOneLedger(t *testing.T) {
	members := []statedir.Member{{Path: t.TempDir(), Name: "r1"}, {Path: t.TempDir(), Name: "r2"}}
	check(t, statedir.Provision("example.net", members))
	r1, r2 := must.Get(statedir.Open(members[0].Path)), must.Get(statedir.Open(members[1].Path))
	if _, err := r2.Authority(); !errors.Is(err, statedir.ErrNoAuthority) || must.Get(r2.Operator()).Name != "operator" {
		t.Errorf("r2: %v", err)
	}

	if known := must.Get(r2.Members()); len(known) != 2 || known[1].Name != "r1" || !known[1].Supervisor {
		t.Errorf("r2 knows %+v", known)
	}

	var writers sync.WaitGroup
	for i := range 10 {
		writers.Go(func() { must.Get(must.Get(r1.Authority()).IssueNode(fmt.Sprint("n", i), false)) })
	}
	writers.Wait()
	if records := must.Get(must.Get(r1.Authority()).Records()); records.Nodes != 12 || len(records.Issued) != 25 {
		t.Errorf("%d nodes and %d certificates", records.Nodes, len(records.Issued))
	}

	_, list, err := must.Get(r1.Authority()).Revoke("r2")
	check(t, errors.Join(err, r2.SaveRevocations(list)))
	keyring := must.Get(r2.Keyring())
	if _, _, err := keyring.Trust().VerifyDER(keyring.Node().Certificate.Raw); !errors.Is(err, pki.ErrRevoked) {
		t.Errorf("after a restart: %v", err)
	}
}

func TestARevocationThatOnlyTheDatabaseHasIsTakenAlongToEtcd(t *testing.T) {
	dir := must.Get(initAt(t.TempDir()))
	before := must.Get(os.ReadFile(dir.File("ledger.json")))
	_, list, err := must.Get(dir.Authority()).Revoke("operator")
	check(t, errors.Join(err, dir.WriteFile("ledger.json", before))) // as if the disk had refused the copy

	db := must.Get(dir.OpenDatabase())
	defer db.Close()
	own := must.Get(shared.OpenSQLite(db))
	check(t, dir.TakeLedgerFrom(t.Context(), own))
	if !slices.Equal(must.Get(dir.Ledger().Read()).Revocations, list) {
		t.Error("the copy lacks the revocation")
	}
	if must.Get(own.Get(t.Context(), statedir.LedgerKey)).Revision != 0 {
		t.Error("the database still has a ledger")
	}
}

func TestOneDaemonAndItsSocket(t *testing.T) {
	for _, name := range []string{"short", strings.Repeat("long", 50)} {
		dir := must.Get(initAt(filepath.Join(t.TempDir(), name)))
		unlock := must.Get(dir.Lock())
		if _, err := dir.Lock(); !errors.Is(err, statedir.ErrLocked) {
			t.Errorf("second lock: %v", err)
		}

		check(t, dir.WriteFile("control.sock", nil)) // as if left by a crash
		l := must.Get(dir.ListenControl())
		go func() {
			conn := must.Get(l.Accept())
			must.Get(io.WriteString(conn, "hello"))
			conn.Close()
		}()
		conn := must.Get(dir.DialControl(t.Context()))
		if got := must.Get(io.ReadAll(conn)); string(got) != "hello" {
			t.Errorf("read %q", got)
		}
		check(t, errors.Join(conn.Close(), l.Close(), unlock()))
		if _, err := dir.DialControl(t.Context()); !errors.Is(err, statedir.ErrNotRunning) {
			t.Errorf("after Close: %v", err)
		}
		check(t, must.Get(dir.Lock())())
	}
}
