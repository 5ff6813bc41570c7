package sandbox_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tendril/tendril/internal/sandbox"
)

// A program's directory must not hold what is to be hidden from it.
func ExampleCheckHidden() {
	home, err := os.MkdirTemp("", "sandbox")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(home)
	keys, program := filepath.Join(home, "keys"), filepath.Join(home, "program")
	if err := errors.Join(os.Mkdir(keys, 0o700), os.Mkdir(program, 0o755)); err != nil {
		fmt.Println(err)
	}

	fmt.Println("beside the keys:", sandbox.CheckHidden(keys, program) == nil)
	fmt.Println("above the keys:", sandbox.CheckHidden(keys, home) == nil)
	// Output:
	// beside the keys: true
	// above the keys: false
}
