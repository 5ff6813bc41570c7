package main

import (
	"strings"
	"testing"
)

func TestGRASPSettingsOutOfRangeAreUsageErrors(t *testing.T) {
	for line, says := range map[string]string{
		"grasp serve a:b --sync --value 1 --ttl -1s": "--ttl",
		"grasp flood a:b --value 1 --ttl 2000h":      "--ttl",
		"grasp flood a:b --value 1 --every -1s":      "--every",
		"grasp sync a:b --wait -1s":                  "--wait",
		"grasp watch a:b --timeout -1s":              "--timeout",
		"connect a:b --loop-count 0":                 "--loop-count",
		"listen ":                                    "NAME is empty",
	} {
		if _, stderr, code := tendril(t.Context(), "", strings.Split(line, " ")...); code != 2 || !strings.Contains(stderr, says) {
			t.Errorf("%s: exit %d, want 2 and %q: %s", line, code, says, stderr)
		}
	}
}
