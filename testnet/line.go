package testnet

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// A line carries messages, and open files with them, to and from a holder.
// They are in gob, because arguments and paths need not be UTF-8.
type line struct {
	conn   *net.UnixConn
	unread []byte
	files  []uintptr // received, and open until closeFiles
}

const lengthSize = 4

func lineFromFD(fd int) (*line, error) {
	file := os.NewFile(uintptr(fd), "lab")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return &line{conn: conn.(*net.UnixConn)}, nil
}

func (l *line) send(message any, files ...*os.File) error {
	buffer := bytes.NewBuffer(make([]byte, lengthSize))
	if err := gob.NewEncoder(buffer).Encode(message); err != nil {
		return err
	}
	data := buffer.Bytes()
	binary.BigEndian.PutUint32(data, uint32(len(data)))
	var fds []int
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	var rights []byte
	if fds != nil {
		rights = unix.UnixRights(fds...)
	}
	n, _, err := l.conn.WriteMsgUnix(data, rights, nil)
	if err == nil && n < len(data) {
		_, err = l.conn.Write(data[n:])
	}
	return err
}

func (l *line) receive(message any) error {
	for len(l.unread) < lengthSize || len(l.unread) < int(binary.BigEndian.Uint32(l.unread)) {
		if err := l.read(); err != nil {
			return err
		}
	}
	size := max(binary.BigEndian.Uint32(l.unread), lengthSize)
	data := l.unread[lengthSize:size]
	l.unread = l.unread[size:]
	return gob.NewDecoder(bytes.NewReader(data)).Decode(message)
}

func (l *line) read() error {
	const mostFiles, fdSize = 3, 4
	data, control := make([]byte, 16<<10), make([]byte, unix.CmsgSpace(mostFiles*fdSize))
	n, controlSize, _, _, err := l.conn.ReadMsgUnix(data, control)
	if err != nil {
		return err
	} else if n == 0 {
		return io.EOF
	}
	l.unread = append(l.unread, data[:n]...)
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message) // nothing else is sent
		for _, fd := range fds {
			l.files = append(l.files, uintptr(fd))
		}
	}
	return err
}

func (l *line) closeFiles() {
	for _, fd := range l.files {
		_ = unix.Close(int(fd))
	}
	l.files = nil
}

func (l *line) close() {
	l.closeFiles()
	_ = l.conn.Close()
}
