package linux

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func sysctlPath(name string) string {
	return "/proc/sys/" + strings.Map(func(r rune) rune {
		switch r {
		case '.':
			return '/'
		case '/':
			return '.'
		}
		return r
	}, name)
}

func (k *Netlink) sysctls(links []Link) (all []Sysctl, err error) {
	var names []string
	for _, l := range links {
		names = append(names, l.Name)
	}
	err = k.inside(func() error {
		for _, name := range SysctlNames(names...) {
			n, err := readNumber(sysctlPath(name))
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
				continue // no IPv6, or a link that has just gone
			} else if err != nil {
				return err
			}
			all = append(all, Sysctl{name, n})
		}
		return nil
	})
	return all, err
}

// readNumber takes a third of the system calls of os.ReadFile.
func readNumber(path string) (int, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	var text [16]byte
	n, err := unix.Read(fd, text[:])
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(bytes.TrimSpace(text[:n])))
}

func (k *Netlink) setSysctl(s Sysctl) error {
	if _, link := s.Setting(); !slices.Contains(SysctlNames(link), s.Name) || link == ".." {
		return fmt.Errorf("%q is not a setting that can be changed", s.Name)
	}
	return k.inside(func() error { return os.WriteFile(sysctlPath(s.Name), []byte(strconv.Itoa(s.Value)), 0) })
}
