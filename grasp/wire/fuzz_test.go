package wire_test

import (
	"testing"

	"github.com/tendril/tendril/grasp/wire"
)

func FuzzParseLocator(f *testing.F) {
	for _, text := range []string{"[2001:db8::1]:7017/tcp", "192.0.2.1:53/udp", "example.net:443/tcp", "https://example.net/a"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, err := wire.ParseLocator(text)
		if err != nil {
			return
		}
		written, _ := l.MarshalText()
		if again, err := wire.ParseLocator(string(written)); err != nil || again != l {
			t.Errorf("%q is written as %q and read back as %#v, %v", text, written, again, err)
		}
	})
}
