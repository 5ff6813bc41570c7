package main

import (
	"context"
	"strings"
	"sync"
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

func TestConnectSaysWhenAnObjectiveIsNoChannel(t *testing.T) {
	startNode(t, nil)
	ctx, stop := context.WithCancel(t.Context())
	var servers sync.WaitGroup
	defer servers.Wait()
	defer stop()
	for name, flags := range map[string]string{"a:any": "--negotiate", "a:most": "--negotiate --value 100"} {
		servers.Go(func() { tendril(ctx, "", strings.Fields("grasp serve "+name+" "+flags)...) })
		for range 100 {
			if _, _, code := tendril(ctx, "", "grasp", "discover", name, "--count", "1", "--wait", "300ms"); code == 0 {
				break
			}
		}
		if _, stderr, code := tendril(ctx, "", "connect", name); code != 1 || !strings.Contains(stderr, "not as a channel") {
			t.Errorf("%s: exit %d: %s", flags, code, stderr)
		}
	}
}
