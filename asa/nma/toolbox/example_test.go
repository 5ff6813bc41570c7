package toolbox_test

import (
	"fmt"

	"github.com/tendril/tendril/asa/nma/toolbox"
)

func ExampleTools() {
	for _, tool := range toolbox.Tools() {
		if tool.Schema.IsValid() {
			fmt.Print(tool.Name, " ")
		}
	}
	// Output: task nodes read note delegate ask answer propose
}
