package telemetry

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
)

func TestOnlySoManyFaultsAreTimed(t *testing.T) {
	open, now := faults{}, time.Now()
	for i := range maxFaults + 100 {
		open.repaired(eventlog.Event{Kind: icon.KindDrifted, Object: fmt.Sprint(i), Time: now})
	}
	if len(open) != maxFaults || open[fmt.Sprint(maxFaults)] != nil {
		t.Errorf("%d faults are timed", len(open))
	}
	if open.repaired(eventlog.Event{Kind: icon.KindDrifted, Object: "later", Time: now.Add(2 * faultLife)}); len(open) != 1 {
		t.Errorf("%d faults are timed once the others are old", len(open))
	}
}

func TestALongTextIsCutShortInItsSpan(t *testing.T) {
	s := newSpan(eventlog.Event{Kind: "any", Body: []byte(`"` + strings.Repeat("é", 1<<20) + `"`)}, true)
	if encoded, err := proto.Marshal(s.Span); err != nil || len(encoded) < maxAttribute || len(encoded) > maxAttribute+1024 {
		t.Errorf("the span has %d bytes: %v", len(encoded), err)
	}
}

func FuzzParseTraceparent(f *testing.F) {
	f.Add("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01")
	f.Fuzz(func(t *testing.T, text string) {
		if trace, parent, ok := parseTraceparent(text); ok && text[2:53] != "-"+hex.EncodeToString(trace)+"-"+hex.EncodeToString(parent)+"-" {
			t.Errorf("%q gives %x and %x", text, trace, parent)
		}
	})
}
