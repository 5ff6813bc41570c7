package rpl

// A sequence is a lollipop counter (RFC 6550 §7.2): it runs once from 240 to
// 255, then round and round from 0 to 127.
type sequence uint8

const (
	sequenceWindow          = 16
	firstSequence  sequence = 256 - sequenceWindow
)

func (s sequence) next() sequence {
	if s == 127 {
		return 0
	}
	return s + 1
}

// after reports whether s is newer than t. Of two counters too far apart to
// compare, neither is.
func (s sequence) after(t sequence) bool {
	ahead := s - t
	switch {
	case s >= 128 && t < 128:
		return t-s > sequenceWindow
	case s < 128 && t < 128:
		ahead %= 128
	}
	return ahead > 0 && ahead <= sequenceWindow
}
