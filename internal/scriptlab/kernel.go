package scriptlab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/tools/linux"
)

// Refused is the host of [Route] that every kernel of the lab refuses.
const Refused = 255

// A Write is one change that a gate made to a kernel.
type Write struct {
	// Text is "r2+5" where r2 added the route to host 5, "r2-5" where it deleted
	// that, and "r2 to-r3 down" for a link.
	Text string
	At   time.Time
}

// Written returns every write so far.
func (l *Lab) Written() []Write {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.writes)
}

// Wrote returns the texts of the writes since it was last called.
func (l *Lab) Wrote() (texts []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ; l.seen < len(l.writes); l.seen++ {
		texts = append(texts, l.writes[l.seen].Text)
	}
	return texts
}

// WantWrites ends the test unless [Lab.Wrote] returns these.
func (l *Lab) WantWrites(want ...string) {
	l.Helper()
	if got := l.Wrote(); !slices.Equal(got, want) {
		l.Fatalf("the gates wrote %q, want %q", got, want)
	}
}

type kernel struct {
	linux.Kernel
	lab  *Lab
	node string
}

func (k kernel) Change(ctx context.Context, c linux.Change) error {
	if route, ok := c.After.(linux.Route); ok && route.Destination.Addr() == netip.AddrFrom4([4]byte{192, 0, 2, Refused}) {
		return errors.New("no buffer space available")
	}
	k.lab.Writes.Add(1)
	if err := k.Kernel.Change(ctx, c); err != nil {
		return err
	}
	k.lab.mu.Lock()
	defer k.lab.mu.Unlock()
	k.lab.writes = append(k.lab.writes, Write{k.node + describe(c), time.Now()})
	return nil
}

func describe(c linux.Change) string {
	if route, ok := c.Object().(linux.Route); ok {
		return fmt.Sprint(map[bool]string{true: "+", false: "-"}[c.After != nil], route.Destination.Addr().As16()[15])
	}
	if link, ok := c.After.(linux.Link); ok {
		return " " + link.Name + map[bool]string{true: " up", false: " down"}[link.Up]
	}
	return fmt.Sprint(" ", c.Object())
}
