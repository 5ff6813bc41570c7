package grasp_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/rendezvous/local"
)

const python = "/usr/bin/python3"

func needGraspy(t *testing.T) {
	if os.Getenv("GRASPY_DIR") == "" {
		t.Skip("needs GRASPY_DIR, a checkout of github.com/becarpenter/graspy")
	}
}

// graspy starts a mode of the driver, whose arguments hold no spaces.
func (h *host) graspy(line string) *process {
	return h.start("", append([]string{python, need.Shared(h, "grasp/graspy_peer.py")}, strings.Fields(line)...)...)
}

func TestTendrilAsksGraspy(t *testing.T) {
	needGraspy(t)
	row := newRow(t, 2)
	us := row[0]
	server := row[1].graspy("serve")
	us.plainDaemon()
	server.await(`"ready"`)

	us.tendril("grasp discover example.org:sync --count 1"+wait).exits(0, "[fd00:1::2]:", "plain")
	us.tendril("grasp sync example.org:sync").exits(0, `"hello"`)
	us.tendril("grasp sync example.org:rapid --rapid --plain-only"+wait).exits(0, `"hello"`)

	const negotiate = "grasp negotiate example.org:neg" + wait + " --value "
	us.tendril(negotiate+"50").exits(0, "accepted 50")
	us.tendril(negotiate+"500 --then 300 --then 200").exits(0, "offered 100\noffered 100\noffered 100\naccepted 100")
	us.tendril(negotiate+"500 --dry-run --decline").exits(1, "offered 100 (dry run)")
	us.tendril(negotiate+"5000").exits(1, `declined: "too much"`)
	us.tendril(negotiate+`"wait"`).exits(0, "accepted")
	us.tendril(negotiate+"[]").exits(1, "not an integer")

	const items = "{\"say\":\"hi\",\"n\":[1,2.5]}\n{\"hex\":\"00ff\"}\n"
	us.start(items, "tendril", "connect", "example.org:echo", "--lockstep", "--wait=1m").exits(0, items)
	us.start(items, "tendril", "connect", "example.org:echo", "--wait=1m").exits(0, items)
	us.start(items, "tendril", "connect", "example.org:echo-bare", "--lockstep", "--no-handshake", "--wait=1m").exits(0, items)

	// At this rate Tendril asks to keep the stream, which must not upset graspy.
	agent := local.NewClient(local.PathFor(us.stateDir))
	defer agent.Close()
	for range 200 {
		_, syncErr := agent.Synchronize(t.Context(), grasp.Objective{Name: "example.org:sync"}, grasp.Locator{})
		_, negErr := agent.Negotiate(t.Context(), grasp.Objective{Name: "example.org:neg"}, grasp.Locator{}, 50)
		if err := errors.Join(syncErr, negErr); err != nil {
			t.Fatal(err)
		}
	}

	server.kill()
	us.tendril("grasp sync example.org:sync").exits(1, "cannot reach")
	us.tendril("grasp discover example.org:sync").exits(1, "no responder found")
}

func TestGraspyAsksTendril(t *testing.T) {
	needGraspy(t)
	row := newRow(t, 2)
	us, them := row[0], row[1]
	us.plainDaemon()
	for _, line := range []string{
		`grasp serve example.org:sync --value {"k":[1,"two"]}`, "grasp serve example.org:rapid --value 7 --rapid",
		"grasp serve example.org:neg --negotiate --value 100",
	} {
		us.tendril(line).await("serving")
	}
	us.tendril("listen example.org:echo --echo").await("listening")
	us.tendril("listen example.org:echo-bare --echo --no-handshake").await("listening")
	watch := us.tendril("grasp watch example.org:news --count 1")

	const slowly = " --timeout 60000 --tries 50"
	for p, want := range map[*process]string{
		them.graspy("discover example.org:sync" + slowly):                                 `"address": "fd00:1::1", "protocol": 6, "port": 7017`,
		them.graspy("sync example.org:sync" + slowly):                                     `"value": {"k": [1, "two"]}`,
		them.graspy("sync example.org:rapid" + slowly):                                    `"value": 7`,
		them.graspy("negotiate example.org:neg --value 500 --then 90" + slowly):           `"accepted": true, "by": "peer", "value": 90`,
		them.graspy("negotiate example.org:neg --value 500 --dry" + slowly):               `"accepted": true, "by": "us", "value": 100`,
		them.graspy(`rendezvous example.org:echo --send {"n":2.5} --size 20000` + slowly): `"echoed": true`,
		them.graspy(`rendezvous example.org:echo-bare --bare --send "hi"` + slowly):       `"echoed": true`,
		them.graspy(`flood example.org:news --value {"hex":"820102"} --locator 4443`):     `"sent": 1`,
	} {
		p.exits(0, want)
	}
	watch.exits(0, "[1,2]", "at [fd00:1::2]:4443/tcp")
}

func TestChainOfMixedRelays(t *testing.T) {
	needGraspy(t)
	row := newRow(t, 5) // Tendril, graspy, Tendril, graspy, graspy
	left, right := row[0], row[4]
	starting := []*process{row[1].graspy("relay"), row[3].graspy("relay"), right.graspy("serve")}
	left.plainDaemon()
	row[2].plainDaemon()
	left.tendril("grasp serve example.org:left --value 1").await("serving")
	for _, p := range starting {
		p.await(`"ready"`)
	}

	left.tendril("grasp sync example.org:sync"+wait).exits(0, `"hello"`)
	left.start("[1]", "tendril", "connect", "example.org:echo", "--lockstep", "--wait=1m").exits(0, "[1]")
	left.tendril(`grasp flood example.org:east --value "up" --loop-count 6 --every 200ms`)
	watch := left.tendril("grasp watch example.org:west --count 1")
	for p, want := range map[*process]string{
		right.graspy("sync example.org:left --timeout 60000 --tries 50"): `"value": 1`,
		right.graspy("get-flood example.org:east --wait 2"):              `"value": "up", "loop": 3`,
		right.graspy(`flood example.org:west --value "down"`):            `"sent": 1`,
	} {
		p.exits(0, want)
	}
	watch.exits(0, `"down"`)
}
