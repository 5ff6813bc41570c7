package netconf_test

import (
	"context"
	_ "embed"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/netconf"
	"github.com/tendril/tendril/internal/netconftest"
)

//go:embed testdata/box.yang
var model string

const (
	config = `<box xmlns="urn:example:box">
	<port><name>p1</name><note>up &amp; away</note><mtu>1500</mtu><medium xmlns:x="urn:example:box">x:fibre</medium><dhcp/></port>
	<port><name>p2</name></port>
	<rule><name>z</name><action>drop</action></rule><rule><name>a</name><action>pass</action></rule></box>`
	p1, p2   = "/box:box/port[name='p1']", "/box:box/port[name='p2']"
	confirms = "<commit></commit>"
)

type rig struct {
	*testing.T
	*netconftest.Server
	tool *netconf.Tool
}

func start(t *testing.T, flags ...string) rig {
	t.Parallel()
	return rig{T: t, Server: netconftest.Start(t, "d1", "box", model, config, flags...)}.with(func(*netconf.Device) {})
}

// with returns a rig with a new tool for the same device.
func (r rig) with(configure func(*netconf.Device)) rig {
	device := r.Device
	configure(&device)
	tool, err := netconf.New([]netconf.Device{device})
	r.ok(err)
	r.Cleanup(func() { tool.Close() })
	r.tool = tool
	return r
}

func (r rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r rig) fails(err error, want string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		r.Errorf("got %v, want an error with %q", err, want)
	}
}

func at(op, path string) icon.Action { return netconf.Params{Device: "d1", Path: path}.Action(op) }

func set(path, value string) icon.Action {
	return netconf.Params{Device: "d1", Path: path, Value: &value}.Action(netconf.OpSet)
}

func setXML(path, xml string) icon.Action {
	return netconf.Params{Device: "d1", Path: path, XML: xml}.Action(netconf.OpSet)
}

func (r rig) running() string {
	r.Helper()
	output, err := r.tool.Read(r.Context(), at(netconf.OpGetConfig, "/box:box"))
	r.ok(err)
	var data netconf.Data
	r.ok(json.Unmarshal(output, &data))
	return data.XML
}

// diff passes through JSON, as it does in the gate's journal.
func (r rig) diff(a icon.Action) (stored icon.Diff) {
	r.Helper()
	d, err := r.tool.Diff(r.Context(), a)
	r.ok(err)
	text, err := json.Marshal(d)
	r.ok(errors.Join(err, json.Unmarshal(text, &stored)))
	return stored
}

func (r rig) apply(a icon.Action) icon.Diff {
	r.Helper()
	d := r.diff(a)
	r.ok(r.tool.Apply(r.Context(), d))
	return d
}

func (r rig) await(d icon.Diff, want icon.Standing) {
	r.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		got, err := r.tool.Verify(r.Context(), d)
		if r.ok(err); slices.Equal(got, []icon.Standing{want}) {
			return
		}
		if time.Now().After(deadline) {
			r.Fatalf("%+v stands as %v, want %v", d.Changes, got, want)
		}
	}
}

func TestEveryChangeIsUndoneExactly(t *testing.T) {
	r := start(t)
	original := r.running()
	for _, a := range []icon.Action{
		set(p1+"/note", `</note>]]>]]> "it's" <b>&`),
		set(p2+"/mtu", "9000"),
		set(p2+"/sampling/rate", "10"),
		at(netconf.OpDelete, p1+"/mtu"),
		at(netconf.OpDelete, p1),
		at(netconf.OpDelete, "/box:box/rule[name='z']"),
		setXML(p1+"/medium", `<medium xmlns:other="urn:example:box">other:copper</medium>`),
		setXML(p1, `<port><address>192.0.2.1</address><name>p1</name></port>`),
		setXML(`/box:box/port[name="1/1 a"]`, `<port><name>1/1 a</name><mtu>100</mtu></port>`),
	} {
		t.Logf("%s %s", a.Op, a.Params)
		d := r.apply(a)
		r.ok(r.tool.Commit(t.Context(), d))
		r.ok(r.tool.Commit(t.Context(), d)) // as after a crash
		if r.await(d, icon.AsAfter); r.running() == original || len(r.diff(a).Changes) > 0 {
			t.Fatal("the change is not in effect")
		}
		r.ok(r.tool.Undo(t.Context(), d))
		if now := r.running(); now != original {
			t.Fatalf("after the undo:\n%s\nwant:\n%s", now, original)
		}
	}
}

func TestRestorePutsAChangeBackOverSomeoneElses(t *testing.T) {
	r := start(t)
	commit := func(a icon.Action) icon.Diff {
		d := r.apply(a)
		r.ok(r.tool.Commit(t.Context(), d))
		return d
	}
	for _, c := range []struct{ ours, theirs icon.Action }{
		{set(p1+"/note", "ours & <mine>"), set(p1+"/note", "theirs")},
		{set(p2+"/mtu", "9000"), at(netconf.OpDelete, p2+"/mtu")},
		{setXML(p1+"/medium", `<medium xmlns:x="urn:example:box">x:copper</medium>`), at(netconf.OpDelete, p1+"/medium")},
		{setXML(p2, `<port><name>p2</name><mtu>100</mtu></port>`), set(p2+"/note", "theirs")},
		{at(netconf.OpDelete, p1+"/mtu"), set(p1+"/mtu", "1400")},
	} {
		d, want := commit(c.ours), r.running()
		commit(c.theirs)
		restore, err := r.tool.Restore(d.Changes[0])
		r.ok(err)
		commit(restore)
		if r.await(d, icon.AsAfter); r.running() != want {
			t.Errorf("after %s:\n%s\nwant:\n%s", restore.Params, r.running(), want)
		}
	}
}

func TestOnlyApplyWritesAndInTheSafeOrder(t *testing.T) {
	r := start(t)
	var (
		mu   sync.Mutex
		seen []string
	)
	r.Intercept(func(request string) netconftest.Fate {
		mu.Lock()
		defer mu.Unlock()
		for _, word := range []string{"<lock>", "<edit-config><target><candidate/>", "<validate>", "<confirmed/>", confirms} {
			if strings.Contains(request, word) {
				seen = append(seen, word)
			}
		}
		return netconftest.Deliver
	})
	expect := func(want string) {
		t.Helper()
		mu.Lock()
		defer mu.Unlock()
		if got := strings.Join(seen, ""); got != want {
			t.Errorf("the device saw %q, want %q", got, want)
		}
		seen = nil
	}
	d := r.diff(set(p1+"/mtu", "9000"))
	expect("")
	if got, want := strings.Join(d.Changes[0].Lines(), "\n"), "- d1 "+p1+"/mtu <mtu>1500</mtu>\n+ d1 "+p1+"/mtu <mtu>9000</mtu>"; got != want {
		t.Errorf("the diff is\n%s", got)
	}
	r.ok(r.tool.Apply(t.Context(), d))
	expect("<lock><lock><edit-config><target><candidate/><validate><edit-config><target><candidate/><confirmed/>")
	r.ok(r.tool.Commit(t.Context(), d))
	expect(confirms)
}

func TestARefusedChangeLeavesNoTrace(t *testing.T) {
	r := start(t)
	r.Change(t, netconf.OpSet, "/box:watch/port", "<port>p2</port>")
	original := r.running()
	for want, a := range map[string]icon.Action{
		"edit-config: refused":           set(p1+"/mtu", "many"),
		"must-stmt test failed":          set(p1+"/mtu", "1"),
		"must-stmt":                      at(netconf.OpDelete, p2),
		"would store <mtu>900</mtu>":     set(p1+"/mtu", "+900"),
		"would also change /box/port/dh": set(p1+"/address", "192.0.2.1"),
		"would also change /box/":        set("/box:box/port[name='p9']/mtu", "900"),
	} {
		r.fails(r.tool.Apply(t.Context(), r.diff(a)), want)
	}
	for want, a := range map[string]icon.Action{
		"must be set or delete": at("delete-config", p1),
		"give all its keys":     at(netconf.OpDelete, "/box:box/port"),
		"has no module":         at(netconf.OpDelete, "/box"),
		"does not announce":     at(netconf.OpDelete, "/bx:box"),
		"either a value":        at(netconf.OpSet, p1),
		"keys included":         setXML(p1, "<port><name>p2</name></port>"),
		"exactly one element":   setXML(p1+"/mtu", "<mtu>99</mtu><note>x</note>"),
		"this node has d1":      netconf.Params{Device: "d2"}.Action(netconf.OpDelete),
	} {
		_, err := r.tool.Diff(t.Context(), a)
		r.fails(err, want)
	}
	_, err := r.tool.Read(t.Context(), at(netconf.OpDelete, p1))
	r.fails(err, "must be get or get-config")
	if now := r.running(); now != original {
		t.Errorf("running is now %s", now)
	}
}

func TestAnUnconfirmedChangeIsRolledBackAndIsNoSuccess(t *testing.T) {
	for name, interrupt := range map[string]func(rig) rig{
		"the node crashes": func(r rig) rig {
			r.ok(r.tool.Close())
			return r.with(func(*netconf.Device) {})
		},
		"the confirmation is lost": func(r rig) rig {
			r.Intercept(on(confirms, netconftest.LoseRequest))
			return r
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			d := r.apply(set(p1+"/mtu", "9000"))
			r.await(d, icon.AsAfter)
			r = interrupt(r)
			r.fails(r.tool.Commit(t.Context(), d), "confirm")
			r.await(d, icon.AsBefore)
		})
	}
}

func on(word string, fate netconftest.Fate) func(string) netconftest.Fate {
	return func(request string) netconftest.Fate {
		if strings.Contains(request, word) {
			return fate
		}
		return netconftest.Deliver
	}
}

func TestAConfirmationAfterTheTimerIsNoSuccess(t *testing.T) {
	r := start(t).with(func(d *netconf.Device) { d.ConfirmTimeout = 5 * time.Second })
	d := r.apply(set(p1+"/mtu", "9000"))
	r.await(d, icon.AsBefore)
	r.fails(r.tool.Commit(t.Context(), d), "device d1")
	r.await(d, icon.AsBefore)
}

func TestAConfirmationWithNoReplyIsUnknownAndCanBeUndone(t *testing.T) {
	r := start(t)
	d := r.apply(set(p1+"/mtu", "9000"))
	r.Intercept(on(confirms, netconftest.LoseReply))
	r.fails(r.tool.Commit(t.Context(), d), "result is unknown")
	r.Intercept(on("", netconftest.Deliver))
	r.await(d, icon.AsAfter)
	r.ok(r.tool.Undo(t.Context(), d))
	r.await(d, icon.AsBefore)
}

func TestTwoOpenChangesEndSeparately(t *testing.T) {
	r := start(t)
	kept, undone := r.apply(set(p1+"/mtu", "9000")), r.apply(set(p2+"/mtu", "9000"))
	r.ok(r.tool.Undo(t.Context(), undone))
	r.ok(r.tool.Commit(t.Context(), kept))
	r.await(kept, icon.AsAfter)
	r.await(undone, icon.AsBefore)
}

func TestOtherPeoplesWorkIsLeftAlone(t *testing.T) {
	r := start(t)
	other := r.with(func(*netconf.Device) {})
	mine, theirs := r.diff(set(p1+"/mtu", "9000")), other.apply(set(p1+"/mtu", "2000"))
	r.fails(r.tool.Apply(t.Context(), mine), "cannot lock running")
	r.ok(other.tool.Commit(t.Context(), theirs))
	r.await(mine, icon.Other)
	r.fails(r.tool.Apply(t.Context(), mine), "someone else has changed")
	r.fails(r.tool.Undo(t.Context(), mine), "someone else has changed")
	r.await(theirs, icon.AsAfter)
}

func TestChecks(t *testing.T) {
	r := start(t, "--protocols=netconf1.0")
	equals := func(path, value string) error {
		return r.tool.Check(t.Context(), netconf.Params{Device: "d1", Path: path, Value: &value}.Action(netconf.OpEquals))
	}
	r.ok(equals(p1+"/mtu", "1500"))
	r.fails(equals(p1+"/mtu", "9000"), "is <mtu>1500</mtu>")
	r.fails(equals(p2+"/mtu", "1500"), "it has no")
	r.ok(r.tool.Check(t.Context(), at(netconf.OpAbsent, p2+"/mtu")))
	r.fails(r.tool.Check(t.Context(), at(netconf.OpAbsent, p2)), "is <port>")
}

func TestADeviceWithNoCandidateIsOnlyRead(t *testing.T) {
	r := start(t, "--target=running")
	r.fails(r.tool.Apply(t.Context(), r.diff(set(p1+"/mtu", "9000"))), "lacks the :candidate capability")
}

func TestASilentDeviceDoesNotHoldItsCaller(t *testing.T) {
	r := start(t)
	ctx, cancel := context.WithCancel(t.Context())
	r.Intercept(func(string) netconftest.Fate {
		cancel()
		<-t.Context().Done()
		return netconftest.LoseRequest
	})
	if _, err := r.tool.Read(ctx, at(netconf.OpGet, p1)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

const strangersKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"

func TestLogin(t *testing.T) {
	r := start(t)
	login := func(configure func(*netconf.Device)) error {
		return r.with(configure).tool.Check(t.Context(), at(netconf.OpAbsent, p2+"/mtu"))
	}
	password := func(text string) func(*netconf.Device) {
		return func(d *netconf.Device) {
			d.KeyFile, d.PasswordFile = "", filepath.Join(t.TempDir(), "password")
			r.ok(os.WriteFile(d.PasswordFile, []byte(text), 0o600))
		}
	}
	r.ok(login(password("\ufeff" + netconftest.Password + "\r\n")))
	r.fails(login(password("guess")), "unable to authenticate")
	r.ok(login(func(d *netconf.Device) { d.HostKey = "[d1.example]:830 " + d.HostKey }))
	r.fails(login(func(d *netconf.Device) { d.HostKey = strangersKey }), "its host key is SHA256:")
}

func TestBadSettings(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secret")
	r := rig{T: t}
	r.ok(os.WriteFile(file, []byte("secret"), 0o600))
	good := netconf.Device{Name: "d1", Address: "::1", User: "admin", HostKey: strangersKey, PasswordFile: file}
	for want, spoil := range map[string]func(*netconf.Device){
		"host-key must be":      func(d *netconf.Device) { d.HostKey = "" },
		"its name must be":      func(d *netconf.Device) { d.Name = "d 1" },
		"an address and a user": func(d *netconf.Device) { d.User = "" },
		"either a key-file":     func(d *netconf.Device) { d.KeyFile = file },
		"not a private key":     func(d *netconf.Device) { d.KeyFile, d.PasswordFile = file, "" },
		"from 1s to 1h":         func(d *netconf.Device) { d.ConfirmTimeout = time.Millisecond },
		"two devices":           func(*netconf.Device) {},
	} {
		bad := good
		spoil(&bad)
		_, err := netconf.New([]netconf.Device{good, bad})
		r.fails(err, want)
	}
}
