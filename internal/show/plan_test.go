package show_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/show"
)

func TestAnAlteredPlanIsNotShown(t *testing.T) {
	text, err := json.Marshal(icon.Review{Task: icon.Task{ID: "task-1"}, Steps: []icon.ReviewedStep{{Step: icon.Step{Node: "r3"}}}})
	if err != nil {
		t.Fatal(err)
	}
	c := a2u.Confirmation{Context: text, PlanDigest: fmt.Sprintf("task-1@%x", sha256.Sum256(text))}
	var page bytes.Buffer
	if err := show.NewStory(&page).Confirmation(c); err != nil {
		t.Fatal(err)
	}
	page.Reset()
	c.Context = bytes.Replace(text, []byte("r3"), []byte("r4"), 1)
	if err := show.NewStory(&page).Confirmation(c); err == nil || page.Len() > 0 {
		t.Errorf("showed %q, with the error %v", &page, err)
	}
}
