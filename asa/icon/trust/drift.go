package trust

import (
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// An agent's latest recentTasks are compared with up to earlierTasks before
	// them, once there are as many of those.
	recentTasks  = 30
	earlierTasks = 300
	// A measure has drifted if it has doubled, and by more than noise: latency by
	// leastSlowdown, and failures by more than chance would give once in 100 times.
	leastSlowdown = 100 * time.Millisecond
	byChance      = 0.01
)

// A Measure is something in which an agent can drift.
type Measure string

// The measures.
const (
	Latency     Measure = "latency" // from an intent to the agent's answer, plan or question
	FailureRate Measure = "failure-rate"
)

// Values lists the measures.
func (Measure) Values() []Measure { return []Measure{Latency, FailureRate} }

// A Drift is a measure in which an agent is much worse than it used to be (ICON ARC-9).
type Drift struct {
	Measure Measure   `json:"measure" yang:"key"`
	Since   time.Time `json:"since"`
	Detail  string    `json:"detail"`
}

// A history holds an agent's latest tasks, oldest first.
type history struct {
	Millis []int64 `json:"milliseconds"`
	Failed []bool  `json:"failed"`
}

func (h *history) add(took time.Duration, failed bool) {
	h.Millis = last(append(h.Millis, took.Milliseconds()), recentTasks+earlierTasks)
	h.Failed = last(append(h.Failed, failed), recentTasks+earlierTasks)
}

// drift says how a measure has drifted, or nothing.
func (h *history) drift(m Measure) string {
	earlier := len(h.Millis) - recentTasks
	if earlier < recentTasks {
		return ""
	}
	if m == Latency {
		is := median(h.Millis[earlier:])
		if is < leastSlowdown { // which spares each quick task a sort of the earlier ones
			return ""
		}
		was := median(h.Millis[:earlier])
		if is < 2*was || is-was < leastSlowdown {
			return ""
		}
		return fmt.Sprintf("its last %d tasks took %s at the median, and the %d before took %s", recentTasks, is, earlier, was)
	}
	was, is := count(h.Failed[:earlier]), count(h.Failed[earlier:])
	// Half a failure is added, since never having failed does not make it impossible.
	usual := (float64(was) + 0.5) / float64(earlier+1)
	if is*earlier < 2*was*recentTasks || chanceOfAtLeast(is, recentTasks, usual) >= byChance {
		return ""
	}
	return fmt.Sprintf("%d of its last %d tasks failed, and %d of the %d before", is, recentTasks, was, earlier)
}

func median(millis []int64) time.Duration {
	sorted := append(make([]int64, 0, earlierTasks), millis...)
	slices.Sort(sorted)
	return time.Duration(sorted[len(sorted)/2]) * time.Millisecond
}

func count(flags []bool) (n int) {
	for _, set := range flags {
		if set {
			n++
		}
	}
	return n
}

// chanceOfAtLeast is the upper tail of the binomial distribution: k or more of n, each with chance p.
func chanceOfAtLeast(k, n int, p float64) float64 {
	fewer, exactly := 0.0, math.Pow(1-p, float64(n))
	for i := range k {
		fewer += exactly
		exactly *= float64(n-i) / float64(i+1) * p / (1 - p)
	}
	return 1 - fewer
}
