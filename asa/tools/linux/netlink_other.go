//go:build !linux

package linux

// Netlink is the kernel of one network namespace. It exists only on Linux.
type Netlink struct{ Kernel }

// OpenNetlink returns [ErrNotLinux].
func OpenNetlink() (*Netlink, error) { return nil, ErrNotLinux }

// Close does nothing.
func (*Netlink) Close() error { return nil }
