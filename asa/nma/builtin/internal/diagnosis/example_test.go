package diagnosis_test

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin/internal/diagnosis"
	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func ExampleDiagnose() {
	ctx := context.Background()
	lab := must.Get(testnet.UpInMemory(ctx, must.Get(topology.Generate("line:3")), testnet.MemoryOptions{}))
	defer lab.Close()
	must.Do(lab.Configure(ctx, "r2", "ip route replace blackhole 10.0.0.3/32"))

	s := survey.New(ctx, "r1", func(ctx context.Context, node string, a icon.Action) (jsontext.Value, []nma.Adjacency, error) {
		var adjacent []nma.Adjacency
		for _, n := range lab.Node(node).ACP().Status().Neighbours {
			adjacent = append(adjacent, nma.Adjacency{Link: n.Interface, Node: n.Name})
		}
		output, err := lab.Node(node).Gate().Read(ctx, icon.Task{ID: "example"}, a)
		return output, adjacent, err
	})
	defer s.Close()
	report := diagnosis.Diagnose(s, must.Get(diagnosis.ScopeOf(s, intent.Traffic{To: intent.End{Node: "r3"}})))
	fmt.Println(report.Faults[0].Cause)
	fmt.Println(report.Steps[0].Why(), "on", report.Steps[0].Node)
	// Output:
	// r2 discards the traffic by the route blackhole 10.0.0.3/32
	// put the route back as it was on r2
}
