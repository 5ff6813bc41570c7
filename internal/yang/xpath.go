package yang

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/antchfx/xpath"
)

// The bounds on an XPath filter: its length, and the moves that one evaluation
// may make, which grow with the size of the tree.
const (
	maxXPathLength = 4096
	baseMoves      = 10_000
	movesPerNode   = 50
	bytesPerNode   = 1024 // so much text counts as one more node
)

// An XPath is an XPath 1.0 filter (RFC 8639 §2.2, RFC 8641 §3.6). Names match
// by their local part. It does not look inside anydata.
type XPath struct {
	text          string // without prefixes
	nodes, exists *xpath.Expr
}

// NewXPath compiles an expression whose prefixes are the names of modules, all
// of which must be known.
func NewXPath(text Name, known []string) (*XPath, error) {
	if len(text) > maxXPathLength {
		return nil, errorf(InvalidValue, "the XPath expression is over %d bytes", maxXPathLength)
	}
	var err error
	f := &XPath{text: strings.TrimSpace(mapPrefixes(string(text), func(module string) string {
		if !slices.Contains(known, module) {
			err = errorf(InvalidValue, "the prefix %.80q names no module of this server", module)
		}
		return ""
	}))}
	if err != nil {
		return nil, err
	}
	if callsLaterFunction(f.text) {
		return nil, errorf(InvalidValue, "replace, matches and string-join are not XPath 1.0")
	}
	// The library stops quietly at the first token it has no use for, unless
	// that is inside brackets, and no stray closing bracket matches both kinds.
	var errs [3]error
	f.nodes, errs[0] = xpath.Compile(f.text)
	f.exists, errs[1] = xpath.Compile("self::node()[boolean(" + f.text + ")]")
	_, errs[2] = xpath.Compile("self::node()[" + f.text + "]")
	if errors.Join(errs[:]...) != nil {
		return nil, errorf(InvalidValue, "%.200q is not an XPath 1.0 expression that can be evaluated here", text)
	}
	return f, nil
}

var laterFunction = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`'[^']*'|"[^"]*"|(replace|matches|string-join)[\s\pZ\pC]*\(`)
})

// callsLaterFunction finds, outside quotes, those of the library's additions
// whose time or memory the count of moves would not bound.
func callsLaterFunction(text string) bool {
	return slices.ContainsFunc(laterFunction().FindAllStringSubmatch(text, -1), func(m []string) bool { return m[1] != "" })
}

// Select implements [Filter].
func (f *XPath) Select(root *Node) (*Node, error) {
	chosen, err := evaluate(f.nodes, root)
	return chosen.within(root, 0), err
}

// Matches implements [Filter].
func (f *XPath) Matches(root *Node) (bool, error) {
	chosen, err := evaluate(f.exists, root)
	return len(chosen) > 0, err
}

func evaluate(expr *xpath.Expr, root *Node) (chosen selection, err error) {
	defer func() { // the library panics on a type error, and cursor does when out of moves
		if p := recover(); p != nil {
			chosen, err = nil, errorf(InvalidValue, "the XPath expression cannot be evaluated: %v", p)
		}
	}()
	nodes, bytes := root.Size()
	moves := baseMoves + movesPerNode*(nodes+bytes/bytesPerNode)
	chosen = selection{}
	for it := expr.Select(&cursor{at: &place{node: root}, moves: &moves}); it.MoveNext(); {
		chosen[it.Current().(*cursor).at.node] = true
	}
	return chosen, nil
}

// downwardPath matches /top/child[key='value']/… in which no predicate or
// later step can lead out of the child.
var downwardPath = sync.OnceValue(func() *regexp.Regexp {
	const name, literal = `[A-Za-z_][\w.-]*`, `(?:'[^']*'|"[^"]*")`
	return regexp.MustCompile(`^/(` + name + `)(?:/(` + name + `)(?:\[\s*(` + name + `)\s*=\s*(` + literal + `)\s*\])?` +
		`(?:/` + name + `|\[\s*` + name + `\s*!?=\s*` + literal + `\s*\])*)?$`)
})

// Reach implements [Filter].
func (f *XPath) Reach(top, child *Schema) Reach {
	m := downwardPath().FindStringSubmatch(f.text)
	switch keys := child.Keys(); {
	case m == nil:
		return Reach{All: true}
	case m[1] != top.Name, m[2] != "" && m[2] != child.Name:
		return Reach{}
	case m[2] != "" && len(keys) == 1 && m[3] == keys[0].Name:
		return Reach{Keys: []string{m[4][1 : len(m[4])-1]}}
	}
	return Reach{All: true}
}

// A place is a node, or the text of a leaf, and the way to it.
type place struct {
	node   *Node
	text   bool
	parent *place
	index  int
}

// A cursor is the library's view of a tree.
type cursor struct {
	at    *place
	moves *int
}

func (c *cursor) spend() {
	if *c.moves--; *c.moves < 0 {
		panic("it takes too many steps")
	}
}

func (c *cursor) move(to *place) bool {
	c.spend()
	c.at = to
	return true
}

func (c *cursor) NodeType() xpath.NodeType {
	switch {
	case c.at.parent == nil:
		return xpath.RootNode
	case c.at.text:
		return xpath.TextNode
	}
	return xpath.ElementNode
}

func (c *cursor) LocalName() string {
	if c.NodeType() != xpath.ElementNode {
		return ""
	}
	return c.at.node.Name
}

func (c *cursor) Value() string {
	var text strings.Builder
	var gather func(*Node)
	gather = func(n *Node) {
		c.spend()
		if n.Kind != Anydata {
			*c.moves -= len(n.Value) / bytesPerNode
			text.WriteString(n.Value)
		}
		for _, child := range n.Nodes {
			gather(child)
		}
	}
	gather(c.at.node)
	return text.String()
}

func (c *cursor) MoveToRoot() {
	for c.MoveToParent() {
	}
}

func (c *cursor) MoveToChild() bool {
	n := c.at.node
	if len(n.Nodes) > 0 {
		return c.move(&place{node: n.Nodes[0], parent: c.at})
	}
	return !c.at.text && n.Kind != Anydata && n.Value != "" && c.move(&place{node: n, text: true, parent: c.at})
}

func (c *cursor) sibling(index int) bool {
	p := c.at.parent
	return p != nil && index >= 0 && index < len(p.node.Nodes) && c.move(&place{node: p.node.Nodes[index], parent: p, index: index})
}

func (c *cursor) Prefix() string                    { return "" }
func (c *cursor) Copy() xpath.NodeNavigator         { return &cursor{c.at, c.moves} }
func (c *cursor) MoveTo(o xpath.NodeNavigator) bool { return c.move(o.(*cursor).at) }
func (c *cursor) MoveToParent() bool                { return c.at.parent != nil && c.move(c.at.parent) }
func (c *cursor) MoveToFirst() bool                 { return c.at.index > 0 && c.sibling(0) }
func (c *cursor) MoveToNext() bool                  { return c.sibling(c.at.index + 1) }
func (c *cursor) MoveToPrevious() bool              { return c.sibling(c.at.index - 1) }
func (c *cursor) MoveToNextAttribute() bool         { return false }
