package nma

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"strings"
	"sync"
	"time"
)

// This alphabet sorts as the bytes do, and has no letters that look like digits.
var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// idSource makes ids that are short enough to type and unique across a domain.
// They begin with the time, so that each index grows at one end only.
type idSource struct {
	mu   sync.Mutex
	tick uint64
}

// next returns the ids of a new task and its intent. The intent's cannot be guessed.
func (s *idSource) next() (task, intent string) {
	s.mu.Lock()
	s.tick = max(s.tick+1, uint64(time.Now().UnixMicro()/100))
	tick := s.tick
	s.mu.Unlock()
	const timeDigits = 9 // 45 bits, which last until 2081 and then wrap harmlessly
	stamp := idEncoding.EncodeToString(binary.BigEndian.AppendUint64(nil, tick<<(64-5*timeDigits)))[:timeDigits]
	var random [20]byte
	_, _ = rand.Read(random[:]) // never fails
	digits := idEncoding.EncodeToString(random[:])
	return "task-" + stamp + digits[:5], "intent-" + stamp + digits[5:]
}

// confirmationID names a task's nth confirmation so that taskOf can find the task.
func confirmationID(task string, n int) string {
	return fmt.Sprintf("conf-%s-%d", strings.TrimPrefix(task, "task-"), n)
}

func taskOf(confirmation string) string {
	stamp, _, _ := strings.Cut(strings.TrimPrefix(confirmation, "conf-"), "-")
	return "task-" + stamp
}
