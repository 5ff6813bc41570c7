package a2u_test

import (
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/yang"
	"github.com/tendril/tendril/internal/yang/yangtest"
)

func TestTypesMatchTheModules(t *testing.T) {
	yangtest.Check(t, a2u.Modules()...)
	modules := yangtest.Load(t, a2u.Modules()...)
	modules.Compare(yang.For[a2u.State](a2u.DraftModule, "a2u"))
	modules.Compare(yang.For[a2u.Notification](a2u.DraftModule, "a2u-task-notification"))
	modules.Compare(yang.For[a2u.Question](a2u.OwnModule, "clarification-required"))
}
