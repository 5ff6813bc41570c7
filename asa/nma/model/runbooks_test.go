package model

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/must"
)

func TestRunbooksAreBounded(t *testing.T) {
	dir := t.TempDir()
	write := func(n, size int) {
		must.Do(os.WriteFile(filepath.Join(dir, fmt.Sprint(n, ".md")), []byte(strings.Repeat("a", size)), 0o600))
	}
	expect := func(want string) {
		t.Helper()
		if _, err := readRunbooks(dir); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	write(0, 64<<10+1)
	expect("64 KiB")
	write(0, 64<<10)
	for n := range 999 {
		write(n+1, 1)
	}
	expect("<nil>")
	write(1000, 1)
	expect("more than 1000")
}
