package netconf

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/tendril/tendril/internal/yang"
)

const endOfMessage = "]]>]]>"

var (
	errTooBig  = &yang.Error{Tag: yang.TooBig, Message: fmt.Sprintf("the message is over %d bytes", yang.MaxSize)}
	errFraming = errors.New("the message is not in chunks as RFC 6242 §4.2 has them")
)

// A framing marks where messages end (RFC 6242 §4).
type framing struct {
	read  func(*bufio.Reader) ([]byte, error)
	frame func(message []byte) []byte
}

// delimited is for hello, and for clients that have only NETCONF 1.0.
var delimited = framing{readDelimited, func(message []byte) []byte { return append(message, endOfMessage...) }}

var chunked = framing{readChunked, func(message []byte) []byte {
	return fmt.Appendf(nil, "\n#%d\n%s\n##\n", len(message), message)
}}

func readDelimited(r *bufio.Reader) ([]byte, error) {
	var message []byte
	for len(message) < yang.MaxSize+len(endOfMessage) {
		part, err := r.ReadSlice('>')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
		message = append(message, part...)
		if whole, ok := bytes.CutSuffix(message, []byte(endOfMessage)); ok {
			return bytes.TrimSpace(whole), nil
		}
	}
	return nil, errTooBig
}

func readChunked(r *bufio.Reader) ([]byte, error) {
	var message bytes.Buffer
	for {
		size, err := readChunkSize(r)
		switch {
		case err != nil:
			return nil, err
		case size == 0 && message.Len() == 0:
			return nil, errFraming
		case size == 0:
			return message.Bytes(), nil
		case int64(message.Len())+size > yang.MaxSize:
			return nil, errTooBig
		}
		if _, err := io.CopyN(&message, r, size); err != nil {
			return nil, err
		}
	}
}

// readChunkSize reads "\n#SIZE\n", or "\n##\n" as size 0.
func readChunkSize(r *bufio.Reader) (int64, error) {
	if first, err := r.ReadByte(); err != nil {
		return 0, err
	} else if first != '\n' {
		return 0, errFraming
	}
	line, err := r.ReadSlice('\n')
	if err == nil && len(line) == 1 { // the line end that many clients put after their hello
		line, err = r.ReadSlice('\n')
	}
	if err != nil {
		return 0, err
	}
	if string(line) == "##\n" {
		return 0, nil
	}
	digits, ok := bytes.CutPrefix(line[:len(line)-1], []byte("#"))
	size, err := strconv.ParseUint(string(digits), 10, 32)
	if !ok || err != nil || digits[0] == '0' {
		return 0, errFraming
	}
	return int64(size), nil
}
