package redact_test

import (
	"errors"
	"log/slog"
	"os"

	"github.com/tendril/tendril/asa/icon/redact"
)

func ExampleHandler() {
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	log := slog.New(redact.Handler(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: withoutTime})))

	log.With("api-key", "madeUp1").Warn("sent key-string madeUp2", "tries", 3,
		slog.Group("device", "error", errors.New("bad line: neighbor 10.0.0.2 password madeUp3")))
	// Output:
	// level=WARN msg="sent key-string [REDACTED]" api-key=[REDACTED] tries=3 device.error="bad line: neighbor 10.0.0.2 password [REDACTED]"
}
