package asa_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/testnet/memkernel"
)

// A whole node, on a simulated router and with a skill of the program's own.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "tendril")
	check(err)
	defer os.RemoveAll(dir)
	check(asa.Init(dir, "example.internal", "r1"))

	cfg := asa.Config{StateDir: dir, NoSockets: true}
	cfg.Tools.Kernel = memkernel.New().Add("r1")
	cfg.Skills = []asa.Skill{{
		Skill: a2u.Skill{ID: "greet", Name: "Greet whoever asks"},
		Think: func(_ context.Context, job nma.Job) (nma.Outcome, error) {
			return nma.Outcome{Summary: "hello, " + job.Task.Requester.Name}, nil
		},
	}}
	node, err := asa.Start(ctx, cfg)
	check(err)
	defer node.Close()

	operator, err := node.Operator()
	check(err)
	conn := node.Client(operator)
	defer conn.Close()
	reply, err := a2u.NewClient(conn).Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("greet:"), WaitSeconds: 60})
	check(err)
	fmt.Println(reply.State, reply.Task.Result.Summary)
	// Output: COMPLETED hello, operator
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
