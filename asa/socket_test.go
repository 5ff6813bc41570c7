package asa_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/rendezvous/local"
	"github.com/tendril/tendril/testnet/memkernel"
)

func TestOnlyTheServicesOwnNodeUsesItsRuntimeDirectory(t *testing.T) {
	runtime, own, other := t.TempDir(), filepath.Join(t.TempDir(), "own"), filepath.Join(t.TempDir(), "other")
	t.Setenv("RUNTIME_DIRECTORY", runtime)
	t.Setenv("STATE_DIRECTORY", own)
	for dir, socket := range map[string]string{own: filepath.Join(runtime, "grasp.sock"), other: local.PathFor(other)} {
		if err := asa.Init(dir, "example.internal", "r1"); err != nil {
			t.Fatal(err)
		}
		node, err := asa.Start(t.Context(), asa.Config{StateDir: dir, Tools: asa.ToolsConfig{Kernel: memkernel.New().Add("r1")}})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(socket); err != nil {
			t.Error(err)
		}
		node.Close()
	}
}
