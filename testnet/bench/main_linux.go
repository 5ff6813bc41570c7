// Command bench measures Tendril against other programs. The script "run"
// builds and starts it. It is a module of its own, so that what it needs of
// those programs stays out of the product's go.mod.
//
// Each suite is a file that calls [suite] from init. The process runs as root
// of a user namespace with no network, so a suite may make network namespaces
// and cannot touch the host's.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/tendril/tendril/internal/namespace"
)

var (
	suites = map[string]func(context.Context, *Bench) error{}
	roles  = map[string]func(ctx context.Context, args []string) error{}
)

// suite registers what `run NAME` runs.
func suite(name string, run func(context.Context, *Bench) error) { suites[name] = run }

// role registers a part that runs in a process of its own; see [Bench.Role].
func role(name string, run func(ctx context.Context, args []string) error) { roles[name] = run }

const (
	isolatedVariable = "BENCH_ISOLATED"
	roleVariable     = "BENCH_ROLE"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if name := os.Getenv(roleVariable); name != "" {
		err = roles[name](ctx, os.Args[1:])
	} else {
		err = runSuite(ctx)
	}
	stop()
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // only the isolated run's own, which has said why
		os.Exit(exit.ExitCode())
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func runSuite(ctx context.Context) error {
	b := new(Bench)
	pflag.BoolVar(&b.json, "json", false, "print each row as a line of JSON")
	pflag.StringVar(&b.only, "only", "", "measure only the rows whose names contain this `text`")
	pflag.Usage = func() {
		names := strings.Join(slices.Sorted(maps.Keys(suites)), ", ")
		fmt.Fprintf(os.Stderr, "Usage: testnet/bench/run SUITE [flags]\n\nSuites: %s\n\n%s", names, pflag.CommandLine.FlagUsages())
	}
	pflag.Parse()
	run := suites[pflag.Arg(0)]
	if run == nil || pflag.NArg() > 1 {
		pflag.Usage()
		os.Exit(2)
	}
	if os.Getenv(isolatedVariable) == "" {
		return isolate(ctx)
	}
	self, err := namespace.Current()
	if err != nil {
		return err
	}
	defer self.Close()
	if err := self.Up("lo"); err != nil {
		return err
	}
	if b.Dir, err = os.MkdirTemp("", "bench"); err != nil {
		return err
	}
	return errors.Join(run(ctx, b), os.RemoveAll(b.Dir))
}

func isolate(ctx context.Context) error {
	runtime.LockOSThread() // Pdeathsig follows the thread
	cmd := exec.CommandContext(ctx, executable(), os.Args[1:]...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	namespace.Isolate(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("the benchmarks need user and network namespaces: %w", err)
	}
	return cmd.Wait()
}

func executable() string {
	path, _ := os.Executable() // Linux always knows
	return path
}
