package eventlog

import "sync"

const tailBytes = 512 << 10

// tail keeps the newest events in memory, so that followers who keep up cost
// the database nothing, however many they are.
type tail struct {
	mu     sync.Mutex
	events []Event // consecutive, ending at last; never overwritten, so readers share them
	bytes  int
	last   uint64
	grown  chan struct{} // closed by the next add; nil while nobody waits
}

func (t *tail) add(e Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events, t.last = append(t.events, e), e.Seq
	t.bytes += e.size()
	for t.bytes > tailBytes {
		t.bytes -= t.events[0].size()
		t.events = t.events[1:]
	}
	if t.grown != nil {
		close(t.grown)
		t.grown = nil
	}
}

// view is the end of the log at one moment.
type view struct {
	events []Event
	last   uint64
	grown  <-chan struct{}
}

func (t *tail) view() view {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.grown == nil {
		t.grown = make(chan struct{})
	}
	return view{t.events, t.last, t.grown}
}
