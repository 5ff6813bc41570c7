package testnet

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// borrowTerminal puts a pseudo-terminal between p and the caller's terminal. A
// terminal controls only one session, and a shell in a node needs its own for
// job control and Ctrl-C.
func borrowTerminal(p *Process) (restore func(), ok bool) {
	in := int(p.Stdin.Fd())
	for _, f := range []*os.File{p.Stdin, p.Stdout, p.Stderr} {
		if group, err := unix.IoctlGetUint32(int(f.Fd()), unix.TIOCGPGRP); err != nil || int(group) != unix.Getpgrp() {
			return nil, false
		}
	}
	// Opened afresh, the terminal can be read with a deadline, and is left as it was.
	outer, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return nil, false
	}
	master, inner, err := openPseudoTerminal()
	if err != nil {
		outer.Close()
		return nil, false
	}
	resize := func() {
		if size, err := unix.IoctlGetWinsize(in, unix.TIOCGWINSZ); err == nil {
			_ = unix.IoctlSetWinsize(int(inner.Fd()), unix.TIOCSWINSZ, size)
		}
	}
	resize()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	cooked, _ := term.MakeRaw(in) // if this fails, keys only echo twice

	var input, output sync.WaitGroup
	input.Go(func() { _, _ = io.Copy(master, outer) })
	output.Go(func() { _, _ = io.Copy(outer, master) })
	input.Go(func() {
		for range resized {
			resize()
		}
	})
	p.Stdin, p.Stdout, p.Stderr = inner, inner, inner
	return func() {
		signal.Stop(resized)
		close(resized)
		_ = outer.SetReadDeadline(time.Now())
		_ = master.SetWriteDeadline(time.Now())
		input.Wait()
		inner.Close()
		// Output ends here, unless the command has left a process on the terminal.
		_ = master.SetReadDeadline(time.Now().Add(time.Second))
		output.Wait()
		master.Close()
		outer.Close()
		if cooked != nil {
			_ = term.Restore(in, cooked)
		}
	}, true
}

func openPseudoTerminal() (master, inner *os.File, err error) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	master = os.NewFile(uintptr(fd), "/dev/ptmx")
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	}
	if err == nil {
		inner, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err != nil {
		master.Close()
		return nil, nil, err
	}
	return master, inner, nil
}
