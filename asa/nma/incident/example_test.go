package incident_test

import (
	"context"
	"fmt"
	"log"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/incident"
	"github.com/tendril/tendril/asa/tools/netconf"
)

// A recording answers every read with the same XML.
type recording string

func (r recording) Read(context.Context, icon.Task, icon.Action) (jsontext.Value, error) {
	return json.Marshal(netconf.Data{XML: string(r)})
}

func Example() {
	agent := &incident.Agent{Node: "r1", Devices: []string{"otn-1"}, Gate: recording(`<otn>
		<service><name>svc-7</name><active-path>working</active-path>
			<working><hop><node>a</node><port>p1</port></hop></working></service>
		<alarms><alarmed-port><node>a</node><port>p1</port><alarm>OTU_LOF</alarm></alarmed-port></alarms></otn>`)}
	outcome, err := agent.Think(context.Background(), nma.Job{Intent: a2u.Words("What is wrong with OTN service svc-7?")})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(outcome.Summary)
	// Output:
	// svc-7 is degraded. The probable cause is OTU_LOF at a p1, on its working path; otn-1 shows OTU_LOF at a p1.
	// It cannot be switched: svc-7 has no protection path.
}
