package linux

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// An Object is one piece of a router's configuration: a [Link], [Sysctl],
// [Address], [Route], [Rule], [Neighbour], [Chain], [Filter] or [Qdisc], held
// by value. A nil Object is one that is absent.
type Object interface {
	// Key is the object's [Kind], a space, and what tells it from others of
	// that kind. It stays the same when the object is changed.
	Key() string
	// String is the configuration in one line, much as ip, nft or tc prints
	// it. Objects with the same key and text are the same.
	String() string
}

// A Kind is a type of [Object].
type Kind string

// The kinds of object.
const (
	KindLink      Kind = "link"
	KindSysctl    Kind = "sysctl"
	KindAddress   Kind = "address"
	KindRoute     Kind = "route"
	KindRule      Kind = "rule"
	KindNeighbour Kind = "neighbour"
	KindChain     Kind = "chain"
	KindFilter    Kind = "filter"
	KindQdisc     Kind = "qdisc"
)

// Kinds returns every kind, each before those that depend on it.
func Kinds() []Kind {
	return []Kind{KindLink, KindSysctl, KindAddress, KindRoute, KindRule, KindNeighbour, KindChain, KindFilter, KindQdisc}
}

func kindOf(key string) Kind {
	kind, _, _ := strings.Cut(key, " ")
	return Kind(kind)
}

func kindOrder(key string) int { return slices.Index(Kinds(), kindOf(key)) }

func same(a, b Object) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return a.String() == b.String()
}

// configured reports whether o was set by someone, and so belongs in a
// baseline. The kernel makes and removes the others by itself.
func configured(o Object) bool {
	switch o := o.(type) {
	case Address:
		return !o.Automatic
	case Route:
		return !o.Automatic
	case Neighbour:
		return o.Permanent()
	case Chain:
		return o.Table != ownTable
	}
	return true
}

// decodeObject reads the JSON of the object with the given key. No data is an
// absent object.
func decodeObject(key string, data []byte) (Object, error) {
	if len(data) == 0 {
		return nil, nil
	}
	switch kindOf(key) {
	case KindLink:
		return decode[Link](data)
	case KindSysctl:
		return decode[Sysctl](data)
	case KindAddress:
		return decode[Address](data)
	case KindRoute:
		return decode[Route](data)
	case KindRule:
		return decode[Rule](data)
	case KindNeighbour:
		return decode[Neighbour](data)
	case KindChain:
		return decode[Chain](data)
	case KindFilter:
		return decode[Filter](data)
	case KindQdisc:
		return decode[Qdisc](data)
	}
	return nil, fmt.Errorf("%q is not an object of a Linux router", key)
}

func encodeObject(o Object) (jsontext.Value, error) {
	if o == nil {
		return nil, nil
	}
	return json.Marshal(o)
}

// decode refuses unknown members, since a misspelt one would otherwise widen
// an action: a route deletion without its table, say.
func decode[T any](data []byte) (v T, err error) {
	if len(data) > 0 {
		err = json.Unmarshal(data, &v, json.RejectUnknownMembers(true))
	}
	return v, err
}

// A Change is an object that was added (Before is nil), removed (After is nil)
// or altered.
type Change struct {
	// Time is when the node saw the change. It is zero in a prediction.
	Time          time.Time
	Before, After Object
	// ByTask is set if the gate made the change.
	ByTask bool
}

// Object returns After, or Before if the object was removed.
func (c Change) Object() Object {
	if c.After != nil {
		return c.After
	}
	return c.Before
}

// Key returns the key of the object that changed.
func (c Change) Key() string { return c.Object().Key() }

// Kind returns the kind of the object that changed.
func (c Change) Kind() Kind {
	if _, ok := c.Object().(Route); ok { // their keys are costly, and they are many
		return KindRoute
	}
	return kindOf(c.Key())
}

func (c Change) String() string {
	switch {
	case c.Before == nil:
		return fmt.Sprintf("%s added: %s", c.Kind(), c.After)
	case c.After == nil:
		return fmt.Sprintf("%s removed: %s", c.Kind(), c.Before)
	}
	if l, ok := c.After.(Link); ok && same(c.Before, l) {
		if l.Carrier {
			return c.Key() + " gained carrier"
		}
		return c.Key() + " lost carrier"
	}
	return fmt.Sprintf("%s changed: %s (was %s)", c.Kind(), c.After, c.Before)
}

type changeJSON struct {
	Time   time.Time      `json:"time,omitzero"`
	Object string         `json:"object"`
	Before jsontext.Value `json:"before,omitzero"`
	After  jsontext.Value `json:"after,omitzero"`
	ByTask bool           `json:"by-task,omitzero"`
}

// MarshalJSON writes the change with its key, which names the objects' type.
func (c Change) MarshalJSON() (data []byte, err error) {
	j := changeJSON{Time: c.Time, Object: c.Key(), ByTask: c.ByTask}
	if j.Before, err = encodeObject(c.Before); err != nil {
		return nil, err
	}
	if j.After, err = encodeObject(c.After); err != nil {
		return nil, err
	}
	return json.Marshal(j)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (c *Change) UnmarshalJSON(data []byte) error {
	j, err := decode[changeJSON](data)
	if err != nil {
		return err
	}
	if j.Before == nil && j.After == nil {
		return fmt.Errorf("the change of %q has neither a before nor an after", j.Object)
	}
	c.Time, c.ByTask = j.Time, j.ByTask
	if c.Before, err = decodeObject(j.Object, j.Before); err != nil {
		return err
	}
	c.After, err = decodeObject(j.Object, j.After)
	return err
}

// Duration is a [time.Duration] that JSON holds as text, such as "1.5s".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// words builds the one-line text of an object.
type words []string

// when adds text if ok.
func (w *words) when(ok bool, text ...string) {
	if ok {
		*w = append(*w, text...)
	}
}

// option adds a name and its value, unless the value is zero.
func option[T comparable](w *words, name string, value T) {
	var zero T
	if value != zero {
		*w = append(*w, name, fmt.Sprint(value))
	}
}

// opaque adds a digest of settings that the model carries but does not name,
// so that objects which differ only in those have different texts.
func (w *words) opaque(data ...[]byte) {
	var sum uint32
	for _, d := range data {
		sum = crc32.Update(sum, crc32.IEEETable, d)
	}
	if sum != 0 {
		*w = append(*w, fmt.Sprintf("options %08x", sum))
	}
}

func (w words) String() string { return strings.Join(w, " ") }
