// Package version tells which Tendril this is.
package version

import (
	"cmp"
	"runtime/debug"
	"strings"
)

const module = "github.com/tendril/tendril"

// String returns the version that the Go toolchain recorded for Tendril's
// module, which names the commit, or "devel" if it recorded none.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module {
				return cmp.Or(strings.Trim(m.Version, "()"), "devel")
			}
		}
	}
	return "devel"
}
