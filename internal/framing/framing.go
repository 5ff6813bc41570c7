// Package framing marks where NETCONF messages end (RFC 6242 §4).
package framing

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
)

const endOfMessage = "]]>]]>"

// ErrTooBig means that a message is over the reader's limit. Its end cannot be
// found, so the session is over.
var ErrTooBig = errors.New("the message is too big")

var errFraming = errors.New("the message is not in chunks as RFC 6242 §4.2 has them")

// A Framing reads and writes whole messages.
type Framing struct {
	Read  func(r *bufio.Reader, limit int) ([]byte, error)
	Frame func(message []byte) []byte
}

// Delimited is for hello, and for peers that have only NETCONF 1.0.
var Delimited = Framing{readDelimited, func(message []byte) []byte { return append(message, endOfMessage...) }}

// Chunked is for NETCONF 1.1.
var Chunked = Framing{readChunked, func(message []byte) []byte {
	return fmt.Appendf(nil, "\n#%d\n%s\n##\n", len(message), message)
}}

func readDelimited(r *bufio.Reader, limit int) ([]byte, error) {
	var message []byte
	for len(message) < limit+len(endOfMessage) {
		part, err := r.ReadSlice('>')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
		message = append(message, part...)
		if whole, ok := bytes.CutSuffix(message, []byte(endOfMessage)); ok {
			return bytes.TrimSpace(whole), nil
		}
	}
	return nil, ErrTooBig
}

func readChunked(r *bufio.Reader, limit int) ([]byte, error) {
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
		case int64(message.Len())+size > int64(limit):
			return nil, ErrTooBig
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
	if err == nil && len(line) == 1 { // the line end that many peers put after their hello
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
