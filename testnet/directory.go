package testnet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/testnet/topology"
)

// What a lab's directory holds. The directory itself is locked for as long as
// the holder lives.
const (
	holderSocket = "holder.sock"
	holderLog    = "holder.log"
	binDir       = "bin"
	nodesDir     = "nodes"
	logsDir      = "logs"
)

// privateDir is the directory of a lab with no name. It is on a file system
// that only the lab's own mount namespace has.
const privateDir = "/dev/shm/lab"

func stateDir(labDir, node string) string { return filepath.Join(labDir, nodesDir, node) }
func logFile(labDir, node string) string  { return filepath.Join(labDir, logsDir, node+".log") }

// domain is the ACP domain of every lab. Each still has a CA of its own.
const domain = "lab.internal"

// Provision makes a new domain, with a state directory dir/NAME for each router
// of the plan. Each holds the operator's credential, which suits only a lab.
func Provision(dir string, plan *topology.Topology) error {
	var members []statedir.Member
	for _, name := range plan.Routers() {
		members = append(members, statedir.Member{Path: filepath.Join(dir, name), Name: name})
	}
	return statedir.Provision(domain, members)
}

// openNode returns a node's state directory and the operator's credential.
func openNode(labDir, node string) (*statedir.Dir, pki.Credential, error) {
	dir, err := statedir.Open(stateDir(labDir, node))
	if errors.Is(err, statedir.ErrNoNode) {
		err = fmt.Errorf("the lab runs no node %q", node)
	}
	if err != nil {
		return nil, pki.Credential{}, err
	}
	operator, err := dir.Operator()
	return dir, operator, err
}

const labsName = "tendril-labs"

// labsDir returns the directory of this user's named labs, which may not exist.
func labsDir() (string, error) {
	if runtime := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(runtime) && checkPrivate(runtime) == nil {
		return filepath.Join(runtime, labsName), nil
	}
	dir, err := filepath.Abs(filepath.Join(os.TempDir(), fmt.Sprint(labsName, "-", os.Geteuid())))
	if err == nil {
		err = checkPrivate(dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return dir, err
}

func checkPrivate(dir string) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || info.Mode().Perm()&0o077 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a directory of yours alone; remove it, or set TMPDIR to another place", dir)
	}
	return nil
}

// claim makes an empty, locked directory for a named lab.
func claim(name string) (*os.File, error) {
	if err := topology.CheckName(name); err != nil {
		return nil, err
	}
	labs, err := labsDir()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(labs, name)
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	if err := checkPrivate(labs); err != nil {
		return nil, err
	}
	dir, err := lock(path)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, fmt.Errorf("lab %s is already up; run `tendril lab down --name %[1]s`, or give this one another --name", name)
	} else if err != nil {
		return nil, err
	}
	leftovers, err := dir.Readdirnames(0) // of a lab that crashed
	for _, name := range leftovers {
		err = errors.Join(err, os.RemoveAll(filepath.Join(path, name)))
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

func lock(path string) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

// removeLab removes the directory of a named lab, and that of all labs with the last.
func removeLab(dir string) error {
	if !strings.HasPrefix(filepath.Base(filepath.Dir(dir)), labsName) {
		return fmt.Errorf("%s is not among the labs' directories, so it is left", dir)
	}
	err := os.RemoveAll(dir)
	_ = os.Remove(filepath.Dir(dir)) // fails while it holds others
	return err
}

// ErrNoLab is the error of [Open] when there is no such lab.
var ErrNoLab = errors.New("no lab is up")

// find returns the directory of a named lab, or of the only one.
func find(name string) (string, error) {
	if filepath.IsAbs(name) {
		if info, err := os.Stat(filepath.Join(name, holderSocket)); err != nil || info.Mode().Type() != fs.ModeSocket {
			return "", fmt.Errorf("%w in %s", ErrNoLab, name)
		}
		return filepath.Clean(name), nil
	}
	labs, err := labsDir()
	if err != nil {
		return "", err
	}
	entries, err := os.ReadDir(labs)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	var names []string
	for _, entry := range entries {
		if entry.Name() == name || name == "" && len(entries) == 1 {
			return filepath.Join(labs, entry.Name()), nil
		}
		names = append(names, entry.Name())
	}
	switch {
	case len(names) == 0:
		return "", ErrNoLab
	case name == "":
		return "", fmt.Errorf("several labs are up (%s); choose one with --name or TENDRIL_LAB", brief(names))
	}
	return "", fmt.Errorf("%w by the name %q, only %s", ErrNoLab, name, brief(names))
}
