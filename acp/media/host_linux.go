package media

import (
	"context"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Watch implements [Media] with the kernel's link and address events.
func (Host) Watch(ctx context.Context, changed func()) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return fmt.Errorf("watch interfaces: %w", err)
	}
	events := os.NewFile(uintptr(fd), "netlink")
	defer events.Close()
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Groups: unix.RTMGRP_LINK | unix.RTMGRP_IPV6_IFADDR}); err != nil {
		return fmt.Errorf("watch interfaces: %w", err)
	}
	defer context.AfterFunc(ctx, func() { events.Close() })()

	// The caller lists the interfaces afresh, so neither what an event says nor
	// the loss of some (ENOBUFS) matters.
	for ctx.Err() == nil {
		changed()
		if _, err := events.Read(make([]byte, 1)); err != nil && !errors.Is(err, unix.ENOBUFS) && ctx.Err() == nil {
			return fmt.Errorf("watch interfaces: %w", err)
		}
	}
	return nil
}

func mayHarden() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_NET_RAW) != 0
}

// isSlow asks the driver, because /sys may show another network namespace. An
// unknown speed counts as fast.
func isSlow(name string) bool {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	settings := struct { // struct ethtool_cmd
		command uint32
		_       [8]byte
		speedLo uint16
		_       [14]byte
		speedHi uint16
		_       [14]byte
	}{command: unix.ETHTOOL_GSET}
	request := struct { // struct ifreq
		name [unix.IFNAMSIZ]byte
		data unsafe.Pointer
		_    [16]byte
	}{data: unsafe.Pointer(&settings)}
	copy(request.name[:], name)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	return errno == 0 && settings.speedHi == 0 && settings.speedLo > 0 && settings.speedLo <= 100
}
