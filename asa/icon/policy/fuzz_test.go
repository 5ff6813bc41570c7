package policy

import "testing"

// FuzzRuleInWords holds that words give a question, or a document that loads.
func FuzzRuleInWords(f *testing.F) {
	const text = "inventory: {devices: {r1: {role: core, domain: west}}}\n"
	p, err := Parse("policy", []byte(text))
	if err != nil {
		f.Fatal(err)
	}
	f.Add("never shut links on core routers")
	f.Add("change routes on r2 one at a time")
	f.Fuzz(func(t *testing.T, words string) {
		r, _, question := p.doc.interpret(words, []string{"r1", "r2"})
		if question != "" {
			return
		}
		amended, err := withRule(text, r)
		if err == nil {
			_, err = Parse("policy", []byte(amended))
		}
		if err != nil {
			t.Errorf("%q gave %s: %v", words, amended, err)
		}
	})
}

// FuzzObject holds that a rule which restrains picks all that one which permits does.
func FuzzObject(f *testing.F) {
	f.Add("/a:b/c[name='x/y']/d", "/a:b/c")
	f.Add("route 10.0.0.0/8", "route")
	f.Fuzz(func(t *testing.T, object, pattern string) {
		if holds := mayHold(object, pattern); isPath(pattern) && under(object, pattern) && !holds {
			t.Errorf("%q is under %q, and does not touch it", object, pattern)
		}
	})
}
