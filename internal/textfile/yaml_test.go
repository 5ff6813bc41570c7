package textfile_test

import (
	"os"
	"testing"
	"time"

	"github.com/tendril/tendril/internal/textfile"
)

func TestReadYAML(t *testing.T) {
	type config struct {
		API struct {
			Listen  string        `yaml:"listen"`
			Timeout time.Duration `yaml:"timeout"`
			Hosts   []string      `yaml:"hosts"`
		} `yaml:"api"`
	}
	t.Chdir(t.TempDir())
	for text, want := range map[string]string{
		"":                                 "default",
		"# nothing\n":                      "default",
		"api:\n":                           "default",
		"---\napi: {listen: a:1}\n---\n":   "a:1",
		"api:\n  lisen: x\n":               `f:2: unknown setting "lisen"; did you mean "listen"?`,
		"api: {<<: {listen: a:1}}":         "a:1",
		"api: {<<: [{lisen: x}]}":          `f:1: unknown setting "lisen"; did you mean "listen"?`,
		"<<: &a {api: }\napi: *a":          `f:1: unknown setting "api"; the settings here are hosts, listen, timeout`,
		"api: &a {<<: *a}":                 "f: yaml: anchor 'a' value contains itself",
		"API: {}\n":                        `f:1: unknown setting "API"; did you mean "api"?`,
		"listen: x\n":                      `f:1: unknown setting "listen"; did you mean "listen" under "api"?`,
		"colour: x\n":                      `f:1: unknown setting "colour"; the settings here are api`,
		"api: {hosts: a}":                  "f:1: `a` stands where a list belongs; write it as [a, b], or with a dash before each item",
		"api: {listen: [a]}":               "f:1: a list stands where one value belongs",
		"api: {}\napi: {}\n":               `f:2: mapping key "api" already defined at line 1`,
		"api:\n  timeout: soon\n":          "f:2: `soon` is no duration; write it with a unit, as in 30s",
		"api: {}\n---\napi: {listen: a:1}": "f:2: a second document begins; give one in a file",
	} {
		if err := os.WriteFile("f", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		var c config
		c.API.Listen = "default"
		err := textfile.ReadYAML("f", 1024, &c)
		got := c.API.Listen
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}

func TestJSON(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":1,"a":2}`:                        `{"a":1,"a":2}`, // for the reader to refuse
		"a: 9007199254740993\nb: 2026-06-30\n": `{"a":9007199254740993,"b":"2026-06-30"}`,
		"a: no\nb: {}\n":                       `{"a":"no","b":{}}`,
		"a: 1\na: 2\n":                         `f:2: mapping key "a" already defined at line 1`,
		" \n":                                  "f is empty",
	} {
		got, err := textfile.JSON("f", []byte(text))
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}
