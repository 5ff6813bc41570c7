// Package textfile reads the files that people write: lab, config, policy and
// intent files.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the text of r as UTF-8 with LF line ends and no byte-order
// mark. It refuses more than limit bytes.
func Read(r io.Reader, limit int64) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(raw)) > limit {
		return nil, fmt.Errorf("larger than the limit of %d KiB", limit>>10)
	}
	decode := transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator)
	text, _, err := transform.Bytes(decode, raw)
	if err != nil {
		return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", bytes.Count(text, []byte("\n"))+1)
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
}

// ReadFile is [Read] on the named file. Its errors name the file.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := Read(f, limit)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}
