// Command embed is a Tendril node with a tool and a skill of its own, with which
// operators change a login banner under supervision.
//
//	embed STATE-DIRECTORY BANNER-FILE
package main

import (
	"context"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: embed STATE-DIRECTORY BANNER-FILE")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(stateDir, file string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	node, err := asa.Start(ctx, asa.Config{
		StateDir: stateDir,
		Logger:   slog.Default(),
		Tools:    asa.ToolsConfig{Extra: []icon.Tool{bannerTool{file}}},
		Skills: []asa.Skill{{
			Skill: a2u.Skill{ID: "banner", Name: "Set the login banner", ConfirmationRequired: true},
			Think: proposeBanner,
		}},
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { node.Close() })
	return node.Wait()
}

// proposeBanner answers "banner: TEXT". It only proposes: the gate calls the tool.
func proposeBanner(_ context.Context, job nma.Job) (nma.Outcome, error) {
	var text string
	if words := job.Intent.NaturalLanguage; words != nil {
		_, text, _ = strings.Cut(words.Text, ":")
	}
	if n := len(job.Answers); n > 0 {
		text = job.Answers[n-1]
	}
	if text = strings.TrimSpace(text); text == "" {
		return nma.Outcome{Question: "What should the banner say?"}, nil
	}
	params, err := json.Marshal(setParams{Text: text})
	step := icon.Step{ID: "1", Node: job.Task.Origin, Action: icon.Action{Tool: "banner", Op: "set", Params: params}}
	return nma.Outcome{
		Summary: "Set the login banner.",
		Plan:    &icon.Plan{Steps: []icon.Step{step}, Risk: icon.Low, Confidence: 1},
	}, err
}
