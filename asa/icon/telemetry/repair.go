package telemetry

import (
	"bytes"
	"maps"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
)

// How a fault was detected.
const (
	byDrift = "drift" // an object of this node changed, and no task did it
	byWatch = "watch" // a task that watches an objective saw it breached
)

const (
	maxFaults = 4096
	// faultLife is how long a fault is sure of its place in a full table.
	faultLife = time.Hour
)

// faults holds those that wait for a repair, by object or by watching task.
type faults map[string]*fault

type fault struct {
	detected time.Time
	was      jsontext.Value // the object before the fault
	mender   string         // the step that has changed it since, and is not yet committed
}

// repaired takes each event in turn. If one ends a repair, it says how that
// fault was detected, and how long ago (ICON OBS-10's MTTR).
func (f faults) repaired(e eventlog.Event) (detectedBy string, took time.Duration) {
	step := e.Task + " " + e.Step
	switch open := f[e.Object]; e.Kind {
	case kindForeignChange:
		change := eventlog.BodyOf[struct {
			Time   time.Time      `json:"time"`
			Before jsontext.Value `json:"before"`
			After  jsontext.Value `json:"after"`
		}](e)
		if open != nil && bytes.Equal(open.was, change.After) { // put back by hand
			delete(f, e.Object)
		} else if !change.Time.IsZero() {
			f.open(e.Object, &fault{detected: change.Time, was: change.Before})
		}
	case icon.KindDrifted:
		f.open(e.Object, &fault{detected: e.Time})
	case kindAccepted:
		delete(f, e.Object)
	case icon.KindChanged:
		if open != nil {
			open.mender = step
		}
	case icon.KindStepCommitted:
		return f.closeMended(step, e.Time)
	case icon.KindRestored:
		return f.close(e.Object, byDrift, e.Time)
	case kindFinding:
		switch eventlog.BodyOf[finding](e).Action {
		case "breach":
			f.open(e.Task, &fault{detected: e.Time})
		case "watch":
			return f.close(e.Task, byWatch, e.Time)
		}
	case kindTaskCompleted, kindTaskFailed:
		delete(f, e.Task)
	}
	return "", 0
}

func (f faults) open(key string, found *fault) {
	if len(f) == maxFaults {
		maps.DeleteFunc(f, func(_ string, old *fault) bool { return found.detected.Sub(old.detected) > faultLife })
	}
	if f[key] == nil && len(f) < maxFaults {
		f[key] = found
	}
}

func (f faults) close(key, detectedBy string, now time.Time) (string, time.Duration) {
	open := f[key]
	if open == nil {
		return "", 0
	}
	delete(f, key)
	return detectedBy, now.Sub(open.detected)
}

// closeMended counts one repair for a step, however many objects it put right.
func (f faults) closeMended(step string, now time.Time) (detectedBy string, longest time.Duration) {
	for key, open := range f {
		if open.mender == step {
			_, took := f.close(key, byDrift, now)
			detectedBy, longest = byDrift, max(longest, took)
		}
	}
	return detectedBy, longest
}
