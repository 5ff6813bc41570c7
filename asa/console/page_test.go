package console_test

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/must"
)

func (r rig) pings(from, to string) bool {
	return must.Get(r.Ping(r.t.Context(), from, netip.MustParseAddr(to))).Received > 0
}

// The console is on r2, which is no supervisor, so r3 takes only the person's own word.
func TestARepairIsAskedForApprovedReadAndUndoneByKeyboard(t *testing.T) {
	b, r := newBrowser(t), start(t, "line:5")
	check(t, r.Configure(t.Context(), "r3", "ip route del 10.0.0.5/32"))
	b.do(chromedp.Navigate(r.link(r.operator("r2"))))
	b.see("#figures", "5 / 5")
	b.until(`location.hash === "" && document.cookie === ""`)
	b.shoot("idle")

	b.until(`(document.querySelector('.node[tabindex="0"]').focus(), true)`)
	b.keys(kb.ArrowRight + kb.ArrowLeft + "\r")
	b.see("#node", "r1 · supervisor")
	b.keys("/" + kb.Backspace + "fix connectivity from r1 to 10.0.0.5\r") // chromedp types even a key that the page has taken
	b.see(".card .diff .good", "10.0.0.5")
	for _, fact := range []string{"on r1", "risk", "left", "1 device", "by operator"} {
		b.see(".card", fact)
	}
	b.see(".node.target", "r3")
	b.shoot("waiting")
	b.press(".card", "Approve")
	b.see(".row:has(.progress .good)", "Completed")
	if !r.pings("r1", "10.0.0.5") {
		t.Error("the repair was not made")
	}
	confirmations := must.Get(a2u.NewClient(r.operator("r1")).Confirmations(t.Context(), a2u.Page{})).Entries
	if len(confirmations) != 1 || confirmations[0].Resolution.ResolvedBy != "operator" {
		t.Errorf("the confirmations are %+v", confirmations)
	}

	b.press("#tasks", "fix connectivity")
	b.see("#timeline", "Thought")
	b.see("#timeline li:has(.diff .good)", "r3")
	b.shoot("timeline")
	b.press("#detail", "Undo")
	b.press("#detail", "Take its changes back?")
	b.see("#detail", "Undone by operator")
	if r.pings("r1", "10.0.0.5") {
		t.Error("the repair was not undone")
	}
	b.keys(kb.Escape)
	b.see("#waiting", "")
}

func TestEveryNodesPlansAndQuestionsAreDecidedInOneQueue(t *testing.T) {
	b, r := newBrowser(t), start(t, "grid:4x3")
	agent := func(node string) *a2u.Client { return a2u.NewClient(r.operator(node)) }
	r.ask(r.operator("r4"), "show interfaces on r4")
	r.ask(r.operator("r1"), "can r1 reach 10.0.0.12")
	check(t, r.Configure(t.Context(), "r7", "ip route del 10.0.0.8/32"))
	rejected := r.ask(r.operator("r7"), "fix connectivity from r7 to 10.0.0.8")
	edited := r.ask(r.operator("r10"), "add a blackhole route to 192.0.2.0/24 on r10")
	escalated := r.ask(r.operator("r3"), "set the mtu of eth1 on r3 to 1400")
	question := r.ask(r.operator("r5"), "make it faster")
	check(t, r.Cut(t.Context(), "r5", "r9"))
	b.do(chromedp.Navigate(r.link(r.operator("r2"))))
	b.see("#figures", "Waiting4")
	b.see("#map g:has(> .link.down)", "r5 – r9")
	b.press("#tasks", "set the mtu")
	for _, order := range [][2]string{{"Pause", "Paused"}, {"Resume", "Needs approval"}} {
		b.press("#detail", order[0])
		b.see(`.row[aria-current="true"]`, order[1])
	}
	b.keys(kb.Escape)
	b.press("header", "Dark")
	b.until(`document.activeElement.blur() || document.documentElement.dataset.theme === "dark" && document.querySelector('.card .primary[aria-disabled="false"]')`)
	eval[any](b, `document.getElementById("notices").replaceChildren()`)
	b.shoot("console")

	b.press(".card", "Reject")
	b.see(".card.open", "192.0.2.0/24")
	b.press(".card", "Edit")
	eval[string](b, `document.activeElement.value = document.activeElement.value.replaceAll("192.0.2.0/24", "192.0.2.0/25")`)
	b.shoot("edit")
	b.press(".card", "Approve as edited")
	b.see(".card.open", "1400")
	b.press(".card", "Escalate")
	b.see(".card", "escalated by operator")
	b.press("#queue", "make it faster")
	b.until(`(e => e && (e.focus(), true))(document.querySelector(".card input"))`)
	b.keys("show interfaces on r5\r")
	b.see(".row:has(.good)", "make it faster")

	if task := must.Get(agent("r7").Task(t.Context(), rejected.ID)); task.State != a2u.Aborted {
		t.Errorf("the rejected task is %s", task.State)
	}
	if task := must.Get(agent("r10").Wait(t.Context(), edited.ID)); task.State != a2u.Completed || !strings.Contains(string(task.Plan[0].InputParams), "/25") {
		t.Errorf("the edited task is %+v", task)
	}
	if c := must.Get(agent("r3").Confirmation(t.Context(), escalated.ConfirmationID)); c.Status != a2u.ConfirmationEscalated {
		t.Errorf("the escalated confirmation is %s", c.Status)
	}
	if task := must.Get(agent("r5").Task(t.Context(), question.ID)); task.State != a2u.Completed {
		t.Errorf("the answered task is %s", task.State)
	}
}

func TestAStopShowsEachNodeAndALostConnectionShows(t *testing.T) {
	b, r := newBrowser(t), start(t, "line:4")
	client := r.operator("r2")
	relay, cut := r.relay(client, 0)
	link := must.Get(relay.Open(t.Context(), 10*time.Minute)).URL
	b.do(chromedp.Navigate(link))
	b.see("#ending", "This session ends at")
	b.see("#figures", "4 / 4")
	check(t, r.Cut(t.Context(), "r3", "r4"))
	b.see(".node.silent", "r4")
	b.until(`(document.getElementById("ask-text").focus(), true)`) // where it is after asking
	b.keys("!\r")
	b.see("#holds", "3 of 4 acknowledge")
	b.see("#holds .bad .badge.bad", "✗ r4")
	b.see(".node.held", "r1")
	b.see(".node.silent .role", "no answer")
	b.shoot("stop")
	check(t, r.Heal(t.Context(), "r3", "r4"))
	b.see("#holds", "All agents are paused · 4 of 4 acknowledge · ordered by operator")

	cut()
	b.see("#lost", "No connection to r2")
	b.shoot("lost")
	b.keys("!\r")
	b.see("#notices", "may or may not have taken effect")
	r.relay(client, netip.MustParseAddrPort(must.Get(url.Parse(link)).Host).Port())
	b.gone("#lost")
	b.press("#holds", "Resume all")
	b.press("#holds", "Let agents act again?")
	b.gone("#holds .banner")
	must.Get(icon.Pause.Send(t.Context(), r.person("r1", "ann", "acme", pki.Intervene), icon.Order{Target: icon.Target{All: true}}))
	b.see("#holds", "All agents are paused for tenant acme only")
	b.gone(".node.held")

	b.press("header", "Sign out")
	b.see("#signed-out", "You have signed out")
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link))
	b.see("#signed-out", "This link has been used")
}

func TestTextStaysTextAndAReaderOnlyReads(t *testing.T) {
	b, r := newBrowser(t), start(t, "line:2")
	const markup = `<b id="made">bold</b><script>document.title="ran"</script>`
	r.ask(r.operator("r2"), markup)
	b.do(chromedp.Navigate(r.link(r.person("r1", "vic", "", pki.ReadOnly))))
	b.see(".card", markup)
	b.press("#tasks", markup)
	b.see("#detail", markup)
	b.until(`!document.getElementById("made") && document.title !== "ran" && document.getElementById("stop").disabled`)
	if got := eval[string](b, `try { document.body.innerHTML = "x"; "allowed" } catch (e) { e.name }`); got != "TypeError" {
		t.Errorf("making markup of a string: %s", got)
	}
	if got := eval[string](b, `import("./js/dom.js").then(({legible}) => legible("a\u202eb\u001b\n"))`); got != "a\ufffdb\ufffd\n" {
		t.Errorf("hidden characters are shown as %q", got)
	}
}

func TestNodesStandApartInThePicture(t *testing.T) {
	b, r := newBrowser(t), start(t, "line:1")
	b.do(chromedp.Navigate(r.link(r.operator("r1"))))
	b.see("#figures", "1 / 1")
	for name, c := range map[string]struct {
		nodes  int
		before string // the nodes that node i is linked to
		pixels float64
	}{
		"grid":        {250, "[i % 25 ? i - 1 : -1, i - 25]", 24},
		"leaf-spine":  {250, "i < 4 ? [] : [0, 1, 2, 3]", 24},
		"three tiers": {250, "i < 10 ? [(i + 1) % 10] : i < 50 ? [(i - 10) >> 2] : [Math.floor(i / 5)]", 7},
		"ring":        {5, "[(i + 1) % 5]", 100},
		"no links":    {5, "[]", 100},
	} {
		got := eval[float64](b, fmt.Sprintf(`import("./js/layout.js").then(({layout, fit}) => {
			const edges = [...Array(%[1]d).keys()].flatMap(i => (%[2]s).filter(j => j >= 0).map(j => [j, i]));
			const {placed} = fit(layout(%[1]d, edges), 900, 420, 28);
			return Math.min(...placed.flatMap((p, i) => placed.slice(0, i).map(q => Math.hypot(p[0] - q[0], p[1] - q[1]))));
		})`, c.nodes, c.before))
		if got < c.pixels {
			t.Errorf("%s: two nodes are %.1f pixels apart", name, got)
		}
	}
}
