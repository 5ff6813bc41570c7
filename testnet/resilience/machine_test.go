package resilience_test

import (
	"context"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"sync"
	"time"

	"modernc.org/sqlite"

	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/must"
)

// A machine is what outlives the crashes of one node: its device, and its luck.
// The world's lock guards it.
type machine struct {
	*world
	name    string
	objects map[string]string
	process *process
	// fuse counts the journal points that are left before a crash. Zero is none.
	fuse int
	// The disk, the device and the way to etcd fail until these times.
	diskFull, flaky, noEtcd time.Time
}

// A process is one life of a node. A goroutine cannot be killed, so a process
// that has crashed runs on for a moment, but nothing that it does has any
// effect: on its database, its device, its wires or its clients.
type process struct {
	*machine
	dead bool
}

var errDead = errors.New("the process has crashed")

// processes holds the latest process of each state directory.
var processes sync.Map

// SQLite's own hook shows every commit and can fail it, so the product needs no
// switch for these tests.
func init() {
	sqlite.RegisterConnectionHook(func(conn sqlite.ExecQuerierContext, source string) error {
		if p, ok := processes.Load(filepath.Dir(must.Get(url.Parse(source)).Path)); ok {
			conn.(sqlite.HookRegisterer).RegisterCommitHook(p.(*process).commit)
		}
		return nil
	})
}

func (m *machine) boot(cfg *asa.Config) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.process = &process{machine: m}
	processes.Store(cfg.StateDir, m.process)
	cfg.Tools.Extra, cfg.Agent.Agent = []icon.Tool{device{m.process}}, literalAgent{}
	cfg.Tasks.ConfirmationTimeout = 20 * time.Second
	if m.several {
		cfg.Etcd.Store = etcdClient{m.process, m.etcd}
	}
	m.rewire()
}

// survives passes a journal point: the moment before or after a commit or a
// write to the device.
func (p *process) survives() bool {
	if !p.dead && p.fuse > 0 {
		if p.fuse--; p.fuse == 0 {
			p.crash()
		}
	}
	return !p.dead
}

func (p *process) crash() {
	if !p.dead {
		p.dead, p.fuse = true, 0
		p.inflict("crashes", "%s", p.name)
		p.rewire()
	}
}

func (p *process) commit() (failed int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.survives() || time.Now().Before(p.diskFull) {
		return 1
	}
	p.survives()
	return 0
}

func (p *process) alive() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.dead
}

func (m *machine) current() *process {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.process
}

func (m *machine) dial(ctx context.Context) (net.Conn, error) {
	p, node := m.current(), m.lab.Node(m.name)
	if node == nil || !p.alive() {
		return nil, errDead
	}
	conn, err := node.Dial(ctx)
	return mortalConn{conn, p}, err
}

// A mortalConn loses whatever a process says after its crash.
type mortalConn struct {
	net.Conn
	from *process
}

func (c mortalConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if !c.from.alive() {
		return 0, errDead
	}
	return n, err
}
