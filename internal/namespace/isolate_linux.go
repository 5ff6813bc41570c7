package namespace

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Isolate sets attr so that the process starts in a network namespace of its
// own, as root of a new user namespace: it may then make more namespaces, and
// has no more power over the host than its user.
func Isolate(attr *syscall.SysProcAttr) {
	attr.Cloneflags |= syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET
	attr.UidMappings = identities(os.Geteuid(), "/proc/self/uid_map")
	attr.GidMappings = identities(os.Getegid(), "/proc/self/gid_map")
	attr.GidMappingsEnableSetgroups = len(attr.GidMappings) > 1
}

// identities maps the caller to root. Root also keeps every other identity,
// so that it can still read their files and run programs such as sshd.
func identities(own int, mapFile string) []syscall.SysProcIDMap {
	ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: own, Size: 1}}
	if os.Geteuid() != 0 || own != 0 || !maySetIdentities() {
		return ids
	}
	text, _ := os.ReadFile(mapFile)
	for line := range strings.Lines(string(text)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err != nil {
			continue
		}
		if first == 0 {
			first, size = 1, size-1
		}
		if size > 0 {
			ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ids
}

func maySetIdentities() bool {
	const both = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	var caps [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &caps[0])
	return err == nil && caps[0].Effective&both == both
}
