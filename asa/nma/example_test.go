package nma_test

import (
	"context"
	"fmt"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/nma"
)

// A greeter asks for a name, and then answers with it.
type greeter struct{}

func (greeter) Skills() []a2u.Skill { return []a2u.Skill{{ID: "greet", Name: "Greet someone"}} }

func (greeter) Think(_ context.Context, job nma.Job) (nma.Outcome, error) {
	if len(job.Answers) == 0 {
		return nma.Outcome{Question: "Whom shall I greet?"}, nil
	}
	return nma.Outcome{Summary: "hello, " + job.Answers[0]}, nil
}

// An agent keeps nothing between its turns: the engine calls it afresh with
// every answer so far, as this does. Package asa shows one inside a node.
func ExampleAgent() {
	var agent nma.Agent = greeter{}
	job := nma.Job{Intent: a2u.Words("greet:")}
	first, _ := agent.Think(context.Background(), job)
	job.Answers = append(job.Answers, "world")
	second, _ := agent.Think(context.Background(), job)
	fmt.Println(first.Question)
	fmt.Println(second.Summary)
	// Output:
	// Whom shall I greet?
	// hello, world
}
