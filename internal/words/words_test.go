package words_test

import (
	"fmt"

	"github.com/tendril/tendril/internal/words"
)

func ExampleCount() {
	fmt.Println(words.Count(0, "node"), words.Count(1, "node"))
	// Output: 0 nodes 1 node
}

func ExampleShorten() {
	fmt.Println(words.Shorten("naïve", 6), words.Shorten("naïve", 4), words.Shorten("naïve", 3))
	// Output: naïve naï… na…
}

func ExampleNearest() {
	for _, word := range []string{"Lisen", "nodes", "ndoe", "colour"} {
		fmt.Printf("%q ", words.Nearest(word, []string{"node", "code", "listen"}))
	}
	fmt.Printf("%q\n", words.Nearest("any", nil))
	// Output: "listen" "node" "node" "" ""
}
