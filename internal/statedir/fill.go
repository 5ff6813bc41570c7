package statedir

import (
	"errors"
	"fmt"
	"os"
	"slices"
)

const stageDir = ".restoring"

// Fill makes an empty or absent directory a node's, from the files that write
// puts in another. It takes them only if they are a node that this build can run.
func Fill(path string, write func(stage string) error) (_ *Dir, err error) {
	d, err := Prepare(path)
	if err != nil {
		return nil, err
	}
	unlock, err := d.Lock()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	present, err := os.ReadDir(d.path)
	if err != nil {
		return nil, err
	}
	for _, entry := range present {
		if !slices.Contains([]string{"lock", "lost+found", stageDir}, entry.Name()) {
			return nil, fmt.Errorf("%s is in the way: move it, or name an empty --state-dir", d.File(entry.Name()))
		}
	}
	stage := &Dir{d.File(stageDir)}
	if err := errors.Join(os.RemoveAll(stage.path), os.Mkdir(stage.path, 0o700)); err != nil {
		return nil, err
	}
	defer os.RemoveAll(stage.path)
	if err := write(stage.path); err != nil {
		return nil, err
	}
	if _, err := os.Stat(stage.File(formatFile)); err != nil {
		return nil, errors.New("the backup holds no node")
	}
	if err := stage.checkFormat("the backup"); err != nil {
		return nil, err
	}
	if _, err := stage.Keyring(); err != nil {
		return nil, fmt.Errorf("the backup's credentials: %w", err)
	}
	return d, d.moveIn(stage)
}

// moveIn writes the format last, so that a directory that a crash left half full is no node.
func (d *Dir) moveIn(stage *Dir) error {
	version, err := os.ReadFile(stage.File(formatFile))
	if err = errors.Join(err, os.Remove(stage.File(formatFile))); err != nil {
		return err
	}
	entries, err := os.ReadDir(stage.path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		file, err := os.Open(stage.File(entry.Name()))
		if err != nil {
			return err
		}
		if err := errors.Join(d.giveToOwner(file), file.Close(), os.Rename(file.Name(), d.File(entry.Name()))); err != nil {
			return err
		}
	}
	return d.WriteFile(formatFile, version)
}
