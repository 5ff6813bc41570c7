package model_test

import (
	"fmt"

	"github.com/tendril/tendril/asa/nma/builtin"
	"github.com/tendril/tendril/asa/nma/model"
	"github.com/tendril/tendril/asa/nma/toolbox"
)

func ExampleNew() {
	var box toolbox.Box // a node fills it with its own parts
	_, err := model.New(model.Config{URL: "http://127.0.0.1:11434/v1"}, builtin.New(box.Domain), &box)
	fmt.Println(err)
	// Output: name must say which model to ask
}
