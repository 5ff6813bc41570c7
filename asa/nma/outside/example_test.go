package outside_test

import (
	"fmt"
	"log"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/nma/builtin"
	"github.com/tendril/tendril/asa/nma/outside"
	"github.com/tendril/tendril/asa/nma/toolbox"
)

func ExampleTeam_AgentFor() {
	var box toolbox.Box // a node fills it with its own parts
	program := outside.Program{Name: "mtu", Dir: "/usr/share", Command: []string{"./agent"}, Skills: []outside.Skill{{ID: "mtu-audit"}}}
	team, err := outside.NewTeam(builtin.New(box.Domain), &box, []outside.Program{program}, "/var")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%q %q\n", team.AgentFor(a2u.Words("mtu-audit: all links")), team.AgentFor(a2u.Words("show routes")))
	// Output: "mtu" ""
}
