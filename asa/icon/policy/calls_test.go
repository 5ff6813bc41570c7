package policy_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/internal/must"
)

func TestARuleCannotNameACallThatNeverComes(t *testing.T) {
	for match, want := range map[string]string{
		"ops: [delete-rout]":                  `p:2: unknown operation "delete-rout"; did you mean "delete-route"?`,
		"ops: [Set-Link]":                     `did you mean "set-link"?`,
		"ops: [shutdown]":                     `unknown operation "shutdown"; choose from`,
		"ops: [probe]":                        `"probe" is asked at "read", and never at "write"`,
		"tools: [netconf], ops: [add-route]":  `unknown operation "add-route"`,
		"tools: [linx]":                       `did you mean "linux"?`,
		"protocols: [netlnk]":                 `did you mean "netlink"?`,
		"datastores: [candiddate]":            `did you mean "candidate"?`,
		"tools: [optics], ops: [tun]":         `did you mean "tune"?`,
		"tools: [optics], ops: [tune]":        "<nil>",
		"tools: [linux], ops: [delete-route]": "<nil>",
	} {
		_, err := policy.Parse("p", []byte("inventory: {tools: {optics: [tune]}}\nrules: [{name: a, then: deny, match: {"+match+"}}]"))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPolicyKnowsEveryOperationOfEveryTool(t *testing.T) {
	constant, found := regexp.MustCompile(`(?m)^\t[Oo]p[A-Z]\w* += "([a-z-]+)"`), 0
	for _, file := range must.Get(filepath.Glob("../../tools/*/*.go")) {
		for _, op := range constant.FindAllSubmatch(must.Get(os.ReadFile(file)), -1) {
			parse := func(at string) error {
				tool := filepath.Base(filepath.Dir(file))
				return second(policy.Parse("p", fmt.Appendf(nil, "rules: [{name: a, at: %s, then: deny, match: {tools: [%s], ops: [%s]}}]", at, tool, op[1])))
			}
			if found++; parse("read") != nil && parse("write") != nil {
				t.Errorf("%s: %v", file, parse("write"))
			}
		}
	}
	if found == 0 {
		t.Error("found no operation")
	}
}
