package hardship_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/namespace/nstest"
)

func (d *daemon) mustChange(words string) a2u.Task {
	d.t.Helper()
	task, err := d.change(d.t.Context(), words)
	if err != nil || task.State != a2u.Completed {
		d.t.Fatalf("%q gave %s (%s), %v", words, task.State, task.Result.Summary, err)
	}
	return task
}

func (d *daemon) wantBlackholes(prefixes ...string) {
	d.t.Helper()
	if got := d.blackholes(); !slices.Equal(got, prefixes) {
		d.t.Errorf("%s has routes to %v, want %v", d.name, got, prefixes)
	}
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	ctx, disk := t.Context(), nstest.Tmpfs(t, "16m")
	domain := startDomain(t, 2, disk, "")
	r1, r2 := domain[0], domain[1]
	kept := r1.mustChange("blackhole " + prefix(1) + " on r1")
	waiting := must.Get(r1.propose(ctx, "blackhole "+prefix(2)+" on r1"))

	ballast := filepath.Join(disk, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	for what, err := range map[string]error{
		"an intent":   second(a2u.NewClient(r1.operator).Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("blackhole " + prefix(3) + " on r1")})),
		"an approval": second(r1.approve(ctx, waiting)),
		"a lock":      second(icon.OpLock.Call(ctx, r1.operator, icon.LockInput{})),
	} {
		if err == nil || !strings.Contains(err.Error(), "disk is full") {
			t.Errorf("%s gave %v, want a refusal that names the full disk", what, err)
		}
	}
	if task := must.Get(r2.change(ctx, "blackhole "+prefix(4)+" on r1")); task.State != a2u.Failed || !strings.Contains(task.Result.Summary, "disk is full") {
		t.Errorf("another node's change is %s: %s", task.State, task.Result.Summary)
	}
	if status, body := r1.get("/readyz"); status == http.StatusOK {
		t.Errorf("the node says that it is ready: %s", body)
	}
	check(t, r1.order(ctx, icon.Kill, icon.Target{All: true}))
	r1.wantBlackholes(prefix(1))

	// The stop outlives a crash, with no other node to remind r1 of it.
	check(t, r2.stop(syscall.SIGTERM))
	_ = r1.stop(syscall.SIGKILL) // which is the error
	r1.start()
	report := must.Get(icon.Inquire.Send(ctx, r1.operator, icon.Order{Target: icon.Target{All: true}, TimeoutSeconds: 1}))
	if report.Nodes[0].After != icon.Killed {
		t.Errorf("after a crash r1 is %+v", report.Nodes[0])
	}

	check(t, os.Remove(ballast))
	r2.start()
	check(t, r1.order(ctx, icon.Resume, icon.Target{All: true}))
	r1.mustChange("blackhole " + prefix(5) + " on r1")
	following, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for task, err := range a2u.NewClient(r1.operator).Follow(following, waiting.ID) {
		if err != nil || task.State != a2u.AwaitingConfirmation && task.State != a2u.Aborted {
			t.Errorf("the task that was killed is %s, %v", task.State, err)
		}
	}
	check(t, r1.stop(syscall.SIGTERM))
	r1.start()
	check(t, r1.order(ctx, icon.Undo, icon.Target{Task: kept.ID}))
	r1.wantBlackholes(prefix(5))
	r1.wantIntactAudit()
}

func TestReadOnlyDirectory(t *testing.T) {
	t.Parallel()
	disk := nstest.Tmpfs(t, "16m")
	d := startDomain(t, 1, disk, "")[0]
	task := d.mustChange("blackhole " + prefix(1) + " on r1")
	check(t, d.stop(syscall.SIGTERM))
	// A child that another test has forked may hold a descriptor, which only a bind mount gets round.
	check(t, syscall.Mount(disk, disk, "", syscall.MS_BIND, ""))
	check(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY, ""))
	d.refusesToStart(d.dir.Path(), "read-only file system")
	check(t, syscall.Unmount(disk, syscall.MNT_DETACH))
	d.start()
	check(t, d.order(t.Context(), icon.Undo, icon.Target{Task: task.ID}))
	d.wantBlackholes()
}

func TestTwoDaemonsOnOneDirectory(t *testing.T) {
	t.Parallel()
	d := startDomain(t, 1, t.TempDir(), "")[0]
	d.refusesToStart(d.dir.Path(), "already running")
	d.operator.Close() // so that the first daemon must be reached by its socket afresh
	d.operator = d.connect()
	d.mustChange("blackhole " + prefix(1) + " on r1")
}

// A daemon names a damaged file and leaves it alone, and starts once it is put right.
func TestDamagedFiles(t *testing.T) {
	t.Parallel()
	d := startDomain(t, 1, t.TempDir(), "")[0]
	task := d.mustChange("blackhole " + prefix(1) + " on r1")
	check(t, d.stop(syscall.SIGTERM))
	for _, name := range []string{"format", "ca.pem", "node.pem", "node.key", "agent.key", "tendril.db"} {
		path := d.dir.File(name)
		whole := must.Get(os.ReadFile(path))
		for _, damaged := range [][]byte{bytes.Repeat([]byte("garbage\n"), 1024), whole[:(len(whole)-1)/2]} {
			check(t, os.WriteFile(path, damaged, 0o600))
			d.refusesToStart(path)
			if !bytes.Equal(must.Get(os.ReadFile(path)), damaged) {
				t.Errorf("the daemon changed the damaged %s", name)
			}
		}
		check(t, os.WriteFile(path, whole, 0o600))
	}

	// The ledger's file is a copy, which the database replaces.
	check(t, os.WriteFile(d.dir.File("ledger.json"), []byte("garbage"), 0o600))
	d.start()
	must.Get(membership.OpInvite.Call(t.Context(), d.operator, membership.InviteInput{Seconds: 60}))
	if records := must.Get(d.dir.Ledger().Read()); len(records.Invitations) != 1 || len(records.Members()) != 1 {
		t.Errorf("the copy of the ledger is %+v", records)
	}
	check(t, d.order(t.Context(), icon.Undo, icon.Target{Task: task.ID}))
	d.wantBlackholes()
}
