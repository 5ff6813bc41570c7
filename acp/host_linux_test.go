package acp_test

import (
	"testing"

	"github.com/tendril/tendril/acp/media"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/namespace/nstest"
)

func TestMain(m *testing.M) { nstest.Main(m) }

func TestKernel(t *testing.T) {
	ns := nstest.Self(t)
	nstest.Veth(ns, "a1", ns, "b1")
	nstest.Veth(ns, "b2", ns, "c1")
	l := newLab(t)
	l.startOn(l.enrol(), media.Host{}, "a*")
	l.startOn(l.enrol(), media.Host{}, "b*")
	l.startOn(l.enrol(), media.Host{Unprivileged: true}, "c*")
	t.Log(l.reach(l.nodes[:2]...), l.reach())
	l.echo(l.dial(l.nodes[0], l.nodes[2], grasp.Bulk), 10<<20)
	t.Logf("%+v", l.nodes[1].Status())
}
