package audit

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// systemTimeSource asks the kernel whether a daemon, such as chrony or phc2sys, keeps its clock.
func systemTimeSource() string {
	var t unix.Timex // with no Modes, the call only reads
	switch state, err := unix.Adjtimex(&t); {
	case err != nil:
		return "system clock"
	case state == unix.TIME_ERROR:
		return "system clock, not synchronised"
	}
	return fmt.Sprint("system clock, synchronised to within ", (time.Duration(t.Maxerror) * time.Microsecond).Round(time.Millisecond))
}
