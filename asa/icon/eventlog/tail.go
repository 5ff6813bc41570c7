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
	grown  signal
}

func (t *tail) add(events []Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range events {
		t.events, t.last = append(t.events, e), e.Seq
		for t.bytes += e.size(); t.bytes > tailBytes; t.events = t.events[1:] {
			t.bytes -= t.events[0].size()
		}
	}
	t.grown.raise()
}

// forget drops the events up to a Seq, which have expired.
func (t *tail) forget(seq uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; len(t.events) > 0 && t.events[0].Seq <= seq; t.events = t.events[1:] {
		t.bytes -= t.events[0].size()
	}
}

// view is the end of a history at one moment.
type view struct {
	events []Event
	last   uint64
	grown  <-chan struct{}
}

func (t *tail) view() view {
	t.mu.Lock()
	defer t.mu.Unlock()
	return view{t.events, t.last, t.grown.next()}
}

// A signal wakes all who wait for it.
type signal struct {
	mu     sync.Mutex
	raised chan struct{} // nil while nobody waits
}

// next returns a channel that the next raise closes.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.raised == nil {
		s.raised = make(chan struct{})
	}
	return s.raised
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.raised != nil {
		close(s.raised)
		s.raised = nil
	}
}
