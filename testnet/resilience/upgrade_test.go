package resilience_test

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/memkernel"
)

// What testdata/README.md describes.
const (
	askedTask    = "task-gbhfe3pafkpaam"
	keptTask     = "task-gbhfe3qa5fv4x8"
	undoneTask   = "task-gbhfe3tcz2a0h6"
	rejectedTask = "task-gbhfe3wx4b4023"
	waitingTask  = "task-gbhfe3y8gpb7jf"
)

var written = time.Date(2027, 1, 2, 12, 5, 0, 0, time.UTC)

func unpack(t *testing.T) (dir string) {
	dir = t.TempDir()
	file := must.Get(os.Open("testdata/format-1.tar.gz"))
	defer file.Close()
	for archive := tar.NewReader(must.Get(gzip.NewReader(file))); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		check(t, err)
		if path := filepath.Join(dir, entry.Name); entry.Typeflag == tar.TypeDir {
			check(t, os.Mkdir(path, 0o700))
		} else {
			check(t, os.WriteFile(path, must.Get(io.ReadAll(archive)), 0o600))
		}
	}
}

func routes(t *testing.T, lab *testnet.Memory, node string) string {
	return fmt.Sprint(must.Get(lab.Kernel(node).Snapshot(t.Context(), linux.KindRoute)).Routes)
}

func TestStateOfFormat1OpensWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(written))
		ctx, dir := t.Context(), unpack(t)
		lab := up(t, "line:2", testnet.MemoryOptions{Dir: dir})
		person := func(name string) pki.Credential {
			path := filepath.Join(dir, "people", name)
			return must.Get(pki.ReadCredential(path+".pem", path+".key"))
		}
		operator := connect(t, lab, "r1", must.Get(stateOf(lab, "r1").Operator()))
		alice := a2u.NewClient(connect(t, lab, "r1", person("alice")))

		states := map[string]a2u.TaskState{}
		for _, task := range must.Get(alice.Tasks(ctx, a2u.Page{})).Entries {
			states[task.ID] = task.State
		}
		if want := (map[string]a2u.TaskState{
			askedTask: a2u.Completed, keptTask: a2u.Completed, undoneTask: a2u.Completed, rejectedTask: a2u.Aborted, waitingTask: a2u.AwaitingConfirmation,
		}); !maps.Equal(states, want) {
			t.Errorf("the tasks are %v, want %v", states, want)
		}
		if c := must.Get(alice.Confirmation(ctx, must.Get(alice.Task(ctx, keptTask)).ConfirmationID)); c.Resolution.ResolvedBy != "alice" {
			t.Errorf("the approval is %+v", c.Resolution)
		}
		for _, node := range []string{"r1", "r2"} {
			wantError(t, second(a2u.NewClient(connect(t, lab, node, person("mallory"))).Capabilities(ctx)), "revoked")
			if p := must.Get(policy.OpShow.Call(ctx, operator.On(node), struct{}{})); p.Version != 1 || !strings.Contains(p.Document, "r2: {authority: read-only}") {
				t.Errorf("the policy of %s is %+v", node, p)
			}
		}
		report := fmt.Sprint(must.Get(icon.Inquire.Send(ctx, operator, icon.Order{Target: icon.Target{All: true}})))
		if strings.Count(report, "agent r2 paused by operator: under review") != 2 || !strings.Contains(report, "operator holds link eth1") {
			t.Errorf("the standing order or the lock is missing from %s", report)
		}

		// These routers are new, so the journals put back what was committed.
		eventually(t, "the committed routes are back", func() bool {
			return strings.Contains(routes(t, lab, "r1"), "192.0.2.0/24") && strings.Contains(routes(t, lab, "r2"), "192.0.2.0/24")
		})
		must.Get(alice.Resolve(ctx, a2u.ResolveInput{ConfirmationID: must.Get(alice.Task(ctx, waitingTask)).ConfirmationID, Action: a2u.Approve}))
		if task := must.Get(alice.Wait(ctx, waitingTask)); task.State != a2u.Completed || !strings.Contains(routes(t, lab, "r1"), "203.0.113.0/24") {
			t.Errorf("the task that waited is %s: %s", task.State, task.Result.Summary)
		}
		for _, task := range []string{keptTask, undoneTask, waitingTask} {
			if report := must.Get(icon.Undo.Send(ctx, operator, icon.Order{Target: icon.Target{Task: task}})); !report.Applied {
				t.Errorf("the undo of %s gave %+v", task, report)
			}
		}
		if left := routes(t, lab, "r1") + routes(t, lab, "r2"); strings.Contains(left, "blackhole") {
			t.Errorf("the undo left %s", left)
		}
	})
}

func TestStateOfFormat1OpensAfterItsCertificatesExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(written.AddDate(3, 0, 0)))
		lab := up(t, "line:2", testnet.MemoryOptions{Dir: unpack(t)})
		operator := connect(t, lab, "r1", must.Get(stateOf(lab, "r1").Operator()))
		p, err := policy.OpShow.Call(t.Context(), operator.On("r2"), struct{}{})
		if err != nil || p.Version != 1 {
			t.Errorf("the policy of r2 is %+v, %v", p, err)
		}
	})
}

func TestNewerStateIsRefusedAndLeftAlone(t *testing.T) {
	inDatabase := func(statement string) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			db := must.Get(store.Open(filepath.Join(dir, "tendril.db")))
			check(t, db.Write(t.Context(), func(tx *store.Tx) error { return second(tx.Exec(statement)) }))
			check(t, db.Close())
		}
	}
	for name, renew := range map[string]func(*testing.T, string){
		"layout": func(t *testing.T, dir string) {
			check(t, os.WriteFile(filepath.Join(dir, "format"), []byte("1000\n"), 0o600))
		},
		"tables": inDatabase(`UPDATE schema SET steps = 1000`),
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(unpack(t), "nodes", "r1")
			renew(t, dir)
			before := must.Get(os.ReadFile(filepath.Join(dir, "tendril.db")))
			cfg := asa.Config{StateDir: dir, NoSockets: true}
			cfg.Tools.Kernel = memkernel.New().Add("r1")
			wantError(t, second(asa.Start(t.Context(), cfg)), "upgrade Tendril")
			if string(must.Get(os.ReadFile(filepath.Join(dir, "tendril.db")))) != string(before) {
				t.Error("the database was changed")
			}
		})
	}
}
