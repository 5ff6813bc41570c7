package faults_test

import (
	"flag"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/faults"
)

var (
	first = flag.Uint64("first", 1, "the first seed")
	seeds = flag.Uint64("seeds", 24, "how many seeds to try")
)

func TestAgentRepairsRandomFaults(t *testing.T) {
	for seed := *first; seed < *first+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := faults.Random(seed)
				lab, err := testnet.UpInMemory(t.Context(), s.Topology, testnet.MemoryOptions{Seed: seed})
				if err != nil {
					t.Fatal(err)
				}
				defer lab.Close()
				r, err := s.Try(t.Context(), lab.Lab)
				if t.Logf("%s\n%s", s, r.Answer); err != nil || r.Miss != "" {
					t.Errorf("%s (%v)", r.Miss, err)
				}
			})
		})
	}
}

func ExampleRandom() {
	fmt.Println(faults.Random(1))
	// Output:
	// 7 nodes, 7 links, "Could you restore reachability between r3 and 10.255.0.6?", with wrong address on r3
}
