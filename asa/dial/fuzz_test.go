package dial

import "testing"

func FuzzParsePort(f *testing.F) {
	for _, text := range []string{"22", "22=192.0.2.1:22", "830 = unix:/run/a.sock", "22=exec:sshd -i"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := parsePort(text)
		if err != nil {
			return
		}
		if again, err := parsePort(p.String()); err != nil || again.number != p.number || again.target != p.target {
			t.Errorf("%q is read back as %s, %v", text, again, err)
		}
	})
}
