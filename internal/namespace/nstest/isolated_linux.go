package nstest

import "os"

// Isolated reports whether this is the process that [Main] made, for a TestMain
// that has more to do there.
func Isolated() bool { return os.Getenv(isolatedVariable) != "" }
