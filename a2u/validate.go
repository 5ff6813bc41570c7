package a2u

import (
	"errors"
	"strings"
	"sync"

	"github.com/tendril/tendril/internal/yang"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// MaxInputSize is the greatest size of a request, in bytes of JSON or XML.
const MaxInputSize = yang.MaxSize

var inputSchemas = sync.OnceValue(func() (s struct{ submit, resolve, abort, clarify, page *yang.Schema }) {
	s.submit = yang.For[SubmitInput](DraftModule, "input")
	s.resolve = yang.For[ResolveInput](DraftModule, "input")
	s.abort = yang.For[AbortInput](DraftModule, "input")
	s.clarify = yang.For[ClarifyInput](OwnModule, "input")
	s.page = yang.For[Page](OwnModule, "input")
	return s
})

// ParseSubmit reads and validates the input of submit-intent from RFC 7951
// JSON, bare or wrapped in "ietf-nma-a2u:input".
func ParseSubmit(data []byte) (SubmitInput, error) {
	var in SubmitInput
	tree, err := inputSchemas().submit.ParseJSON(data)
	if err == nil {
		err = tree.Decode(&in)
	}
	if err != nil {
		return in, refusal(err)
	}
	return in, in.Validate()
}

// Validate holds the input to the model, and its content to its mode.
func (in SubmitInput) Validate() error {
	if err := inputSchemas().submit.Check(in); err != nil {
		return refusal(err)
	}
	switch i := in.Intent; {
	case i.NaturalLanguage != nil && i.Structured != nil:
		return invalid("intent", "holds both natural-language and structured; keep the one that mode names")
	case i.Mode == ModeNaturalLanguage && i.NaturalLanguage == nil, i.Mode == ModeStructured && i.Structured == nil:
		return invalid("intent/"+string(i.Mode), "is required, because mode names it")
	case i.NaturalLanguage != nil && blank(i.NaturalLanguage.Text):
		return invalid("intent/natural-language/text", "is blank; say what is wanted")
	}
	return nil
}

// Validate holds the input to the model, and its parameters to its action.
func (in ResolveInput) Validate() error {
	if err := inputSchemas().resolve.Check(in); err != nil {
		return refusal(err)
	}
	switch modifies := in.Action == ModifyAndApprove; {
	case modifies && len(in.ModifiedParams) == 0:
		return invalid("modified-params", "is required with modify-and-approve")
	case !modifies && len(in.ModifiedParams) != 0:
		return invalid("modified-params", "goes only with modify-and-approve")
	}
	return nil
}

// Validate holds the input to the model.
func (in AbortInput) Validate() error { return refusal(inputSchemas().abort.Check(in)) }

// Validate holds the input to the model.
func (in ClarifyInput) Validate() error {
	if blank(in.Answer) {
		return invalid("answer", "is blank; answer the task's question or abort it")
	}
	return refusal(inputSchemas().clarify.Check(in))
}

// Validate holds the page to the model.
func (p Page) Validate() error { return refusal(inputSchemas().page.Check(p)) }

// Clean makes text a valid YANG string (RFC 7950 §9.4), with U+FFFD for bad
// UTF-8 and for control characters other than tab, CR and LF. What a device or
// an agent says passes through it before it is stored in a task.
func Clean(text string) string { return yang.Clean(text) }

func blank(s string) bool { return strings.TrimSpace(s) == "" }

func invalid(path, message string) error {
	return refusal(&yang.Error{Tag: yang.InvalidValue, Path: path, Message: message})
}

// refusal turns a fault in an input into the error that its client gets.
func refusal(err error) error {
	if e, ok := errors.AsType[*yang.Error](err); ok {
		return &rpc.Error{Type: rpc.InvalidRequest, Code: e.Tag, Target: e.Path, Message: e.Error()}
	}
	return err
}
