package intent_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
)

func TestDocumentedWordingsAreUnderstood(t *testing.T) {
	page, err := os.ReadFile("../../../../../docs/asking.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "| Say |")
	table, _, _ = strings.Cut(table, "\n\n")
	wordings := regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(table, -1)
	if len(wordings) == 0 {
		t.Fatal("the page has no table of wordings")
	}
	for _, wording := range wordings {
		if _, err := intent.FromWords(wording[1], nil, nodes); err != nil {
			t.Errorf("%s: %v", wording[1], err)
		}
	}
}
