package shared

import "context"

// Mirror is for what must not wait for the store before it takes effect, such as
// a stop. It calls round, which copies what is new, until the term ends: again
// when the channel that round returned is ready, and for each [Election.Settle].
func (t *Term) Mirror(round func() (again <-chan struct{})) {
	next := make(chan chan struct{}) // hands out a channel that the next round closes
	t.mu.Lock()
	t.mirrors = append(t.mirrors, next)
	t.mu.Unlock()
	for again := round(); ; {
		done := make(chan struct{})
		select {
		case <-again:
		case next <- done:
		case <-t.ctx.Done():
			return
		}
		for waiting := true; waiting; { // one round serves all who wait
			select {
			case next <- done:
			default:
				waiting = false
			}
		}
		again = round()
		close(done)
	}
}

// Settle returns when each [Term.Mirror] has copied what there is now, so that
// an answer sent next outlives this supervisor. It gives up after as long as the
// others would wait for a silent leader, and returns at once on any other node.
func (e *Election) Settle(ctx context.Context) {
	t := e.Term()
	if t == nil || !e.Contested() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	t.mu.Lock()
	mirrors := t.mirrors
	t.mu.Unlock()
	var rounds []chan struct{}
	for _, next := range mirrors {
		select {
		case done := <-next:
			rounds = append(rounds, done)
		case <-ctx.Done():
		}
	}
	for _, done := range rounds {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}
