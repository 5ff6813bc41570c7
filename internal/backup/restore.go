package backup

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/tendril/tendril/internal/statedir"
)

// maxFiles is far more than a state directory holds.
const maxFiles = 1000

// Restore makes a state directory from a backup. The directory must be empty
// or absent, and is left empty unless the whole backup is sound.
func Restore(backup, path string) (*statedir.Dir, error) {
	file, err := os.Open(backup)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return statedir.Fill(path, func(stage string) error {
		if err := unpack(file, stage); err != nil {
			return fmt.Errorf("cannot restore from %s: %w; is it a whole file from `tendril backup`?", backup, err)
		}
		return nil
	})
}

func unpack(r io.Reader, stage string) error {
	zipped, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	archive := tar.NewReader(zipped)
	for range maxFiles + 1 { // one more turn finds the end
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.CopyN(io.Discard, zipped, 1<<20) // gzip's checksum comes last
			if errors.Is(err, io.EOF) {
				return nil
			}
			return errors.Join(errors.New("it is damaged"), err)
		} else if err != nil {
			return err
		}
		if name := header.Name; header.Typeflag != tar.TypeReg || !filepath.IsLocal(name) || strings.Contains(name, "/") || passing(name) {
			return fmt.Errorf("%.100q is no part of a node's state", name)
		}
		file, err := os.OpenFile(filepath.Join(stage, header.Name), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600) //nolint:gosec // the name has no directory
		if err != nil {
			return err
		}
		_, err = io.CopyN(file, archive, header.Size)
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return fmt.Errorf("it holds more than %d files", maxFiles)
}
