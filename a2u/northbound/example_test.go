package northbound_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// An operation on the Mux becomes an RPC once a module declares it.
func Example() {
	type greeting struct {
		Name string `json:"name" yang:"mandatory"`
	}
	const greet = rpc.Op[greeting, struct{}]("tendril-hello:greet")
	mux := rpc.NewMux()
	greet.Handle(mux, func(_ context.Context, _ rpc.Caller, in greeting) (struct{}, error) {
		return struct{}{}, rpc.Errorf(rpc.NotFound, "nobody is called %s", in.Name)
	})
	server, err := northbound.New(northbound.Config{Mux: mux, Modules: []a2u.Module{{
		Name: "tendril-hello", Namespace: "urn:tendril:yang:tendril-hello", Revision: "2027-01-02",
		Operations: []a2u.Operation{a2u.Declare(greet)},
	}}})
	if err != nil {
		log.Fatal(err)
	}

	op := server.Operation("tendril-hello", "greet")
	for _, body := range []string{`{}`, `{"name": "Ada"}`} {
		input, err := op.Input.ParseJSON([]byte(body))
		if err == nil {
			_, err = op.Invoke(context.Background(), northbound.Session{}, input)
		}
		refusal := server.Explain(err)
		fmt.Println(refusal.Status, refusal.Tag, refusal)
	}
	// Output:
	// 400 missing-element name: is required
	// 404 invalid-value nobody is called Ada
}
