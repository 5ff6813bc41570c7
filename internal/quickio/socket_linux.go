package quickio

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Socket reads and writes a non-blocking socket as a net.Conn would. Deadlines
// and closing stay with the connection that it was made from.
type Socket struct {
	raw     syscall.RawConn
	in, out transfer
	spoke   atomic.Bool // since the last read
	polls   bool
	poller  poller
}

// A transfer is the read or write under way. It is kept here, and its step is
// bound once, so that neither allocates.
type transfer struct {
	sync.Mutex
	step  func(fd uintptr) (done bool)
	buf   []byte
	n     int
	errno syscall.Errno
}

// New returns the Socket of an open connection.
func New(conn syscall.RawConn) *Socket {
	s := NewShared(conn)
	s.polls = true
	return s
}

// NewShared is [New] for a socket whose reader hands what it reads to other
// goroutines. It never polls, which would keep them from the processor.
func NewShared(conn syscall.RawConn) *Socket {
	s := &Socket{raw: conn}
	s.in.step, s.out.step = s.read, s.write
	return s
}

func (s *Socket) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := s.in.run("read", s.raw.Read, p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (s *Socket) read(fd uintptr) bool {
	t := &s.in
	// Only a stream that has spoken expects an answer.
	if !s.spoke.Swap(false) || !s.poller.poll(func() bool { return t.call(unix.SYS_READ, fd) }) {
		t.call(unix.SYS_READ, fd)
	}
	return t.errno != unix.EAGAIN
}

func (s *Socket) Write(p []byte) (int, error) {
	s.spoke.Store(s.polls)
	return s.out.run("write", s.raw.Write, p)
}

func (s *Socket) write(fd uintptr) bool {
	t := &s.out
	for t.call(unix.SYS_WRITE, fd) {
		if t.errno != 0 || t.n == len(t.buf) {
			return true
		}
	}
	return false
}

// run has repeat take steps, each time that the socket is ready, until one is the last.
func (t *transfer) run(op string, repeat func(step func(uintptr) bool) error, p []byte) (int, error) {
	t.Lock()
	defer t.Unlock()
	t.buf, t.n = p, 0
	err := repeat(t.step)
	t.buf = nil
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return t.n, os.ErrDeadlineExceeded
	case err != nil: // packages os and net each have their own word for it
		return t.n, net.ErrClosed
	case t.errno != 0:
		return t.n, &net.OpError{Op: op, Err: t.errno}
	}
	return t.n, nil
}

// call reads or writes once, and reports whether the socket was ready.
func (t *transfer) call(trap, fd uintptr) bool {
	rest := t.buf[t.n:]
	n, _, errno := unix.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(rest))), uintptr(len(rest)))
	if t.errno = errno; errno == 0 {
		t.n += int(n)
	}
	return errno != unix.EAGAIN
}

// Unix gives a *net.UnixConn a Socket's Read and Write, and returns any other
// connection as it is.
func Unix(conn net.Conn) net.Conn {
	if conn, ok := conn.(*net.UnixConn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			return unixConn{conn, New(raw)}
		}
	}
	return conn
}

type unixConn struct {
	*net.UnixConn
	*Socket // its methods are nearer than those that a UnixConn inherits
}
