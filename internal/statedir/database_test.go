package statedir_test

import (
	"os"
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/statedir"
)

func TestALostDatabaseIsNotTakenForANewOne(t *testing.T) {
	for name, lose := range map[string]func(string) error{
		"deleted": os.Remove,
		"emptied": func(path string) error { return os.Truncate(path, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, err := statedir.Prepare(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			open := func() error {
				db, err := dir.OpenDatabase()
				if err != nil {
					return err
				}
				return db.Close()
			}
			for _, step := range []func() error{open, open, func() error { return lose(dir.Database()) }} {
				if err := step(); err != nil {
					t.Fatal(err)
				}
			}
			if err := open(); err == nil || !strings.Contains(err.Error(), "restore it") {
				t.Fatalf("opening it again: %v", err)
			}
			if err := os.Remove(dir.File("database-begun")); err != nil {
				t.Fatal(err)
			}
			if err := open(); err != nil {
				t.Fatalf("after doing as the message says: %v", err)
			}
		})
	}
}
