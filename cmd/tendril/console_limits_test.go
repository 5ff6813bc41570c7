package main

import (
	"strings"
	"testing"
)

func TestAConsoleSessionLastsADayAtMost(t *testing.T) {
	if _, stderr, code := tendril(t.Context(), "", "console", "--for", "24h1s"); code != 2 || !strings.Contains(stderr, "at most 24h") {
		t.Errorf("exit %d: %s", code, stderr)
	}
}
