package survey_test

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/linux"
)

func ExampleView_Follow() {
	addresses := map[string]string{"r1": "10.1.2.1/24", "r2": "10.1.2.2/24"}
	neighbours := map[string]string{"r1": "r2", "r2": "r1"}
	s := survey.New(context.Background(), "r1", func(_ context.Context, node string, _ icon.Action) (jsontext.Value, []nma.Adjacency, error) {
		router := linux.Snapshot{
			Links: []linux.Link{{Name: "eth1", Up: true, Carrier: true, MTU: 1500}},
			Rules: []linux.Rule{{Table: linux.LocalTable}, {Priority: 32766}},
		}
		router, _ = router.After(linux.AddAddress("eth1", netip.MustParsePrefix(addresses[node])))
		state, err := json.Marshal(linux.State{Now: router})
		return state, []nma.Adjacency{{Link: "eth1", Node: neighbours[node]}}, err
	})
	defer s.Close()

	packet := linux.Packet{To: netip.MustParseAddr("10.1.2.2")}
	fmt.Println(s.Now().Follow("r1", packet))
	ifShut, _ := s.Now().After("r2", linux.SetLinkUp("eth1", false))
	fmt.Println(ifShut.Follow("r1", packet).Stop.Text)
	// Output:
	// r1 → r2
	// r2:eth1 is set down
}
