package asa_test

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/tendril/tendril/asa"
)

func TestThePackagedConfigSetsNothingAndShowsEverySetting(t *testing.T) {
	const packaged = "../packaging/tendril.yaml"
	var cfg asa.Config
	if err := cfg.ReadFile(packaged); err != nil || !reflect.ValueOf(cfg).IsZero() {
		t.Fatalf("as it is, it gives %+v and the error %v", cfg, err)
	}

	text, err := os.ReadFile(packaged)
	if err != nil {
		t.Fatal(err)
	}
	uncommented := regexp.MustCompile(`(?m)^#([a-z]|  )`).ReplaceAll(text, []byte("$1"))
	path := filepath.Join(t.TempDir(), "tendril.yaml")
	if err := os.WriteFile(path, uncommented, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := cfg.ReadFile(path); err != nil {
		t.Fatal(err)
	}
	for _, key := range settings(reflect.TypeFor[asa.Config]()) {
		if key != "state-dir" && !strings.Contains(string(uncommented), key+":") { // the unit sets that one
			t.Errorf("it lacks the setting %s", key)
		}
	}
}

// settings lists the keys that a value of the type can have, at any depth.
func settings(t reflect.Type) (keys []string) {
	if t.Kind() == reflect.Slice {
		return settings(t.Elem())
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		if key := field.Tag.Get("yaml"); key != "" && key != "-" {
			keys = append(append(keys, key), settings(field.Type)...)
		}
	}
	return keys
}
