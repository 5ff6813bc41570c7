package builtin_test

import (
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/testnet"
)

// BenchmarkInterfaces is the simplest task, through a whole node.
func BenchmarkInterfaces(b *testing.B) {
	lab := must.Get(testnet.UpInMemory(b.Context(), ring(), testnet.MemoryOptions{}))
	defer lab.Close()
	conn := must.Get(lab.Client("r1"))
	defer conn.Close()
	client := a2u.NewClient(conn)
	b.ReportAllocs()
	b.SetParallelism(32)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			out, err := client.Submit(b.Context(), a2u.SubmitInput{Intent: a2u.Goal(a2u.Query, "interfaces"), WaitSeconds: 10})
			if err != nil || out.State != a2u.Completed {
				b.Error(out.State, err)
			}
		}
	})
}
