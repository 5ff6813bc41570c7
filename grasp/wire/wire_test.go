package wire_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/need"
)

func Example() {
	value, _ := wire.ValueOf([]any{"NZD", 47})
	request := wire.Message{Type: wire.RequestNegotiation, Session: 802813, Objective: wire.Objective{
		Name: "EX3", Flags: wire.FlagDiscovery | wire.FlagNegotiation, LoopCount: 6, Value: value,
	}}
	encoded := request.Append(nil)
	fmt.Printf("%x\n", encoded)
	fmt.Println(wire.Parse(encoded))
	// Output:
	// 83031a000c3ffd8463455833030682634e5a44182f
	// M_REQ_NEG session=802813 "EX3" flags=F_DISC|F_NEG loop=6 value=["NZD", 47] <nil>
}

func unhex(t testing.TB, digits string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// item encodes with another CBOR implementation than the one under test.
func item(elements ...any) []byte {
	b, err := cbor.Marshal(elements)
	if err != nil {
		panic(err)
	}
	return b
}

type list = []any

var (
	addr6     = netip.MustParseAddr("fd00::1")
	addr4     = netip.MustParseAddr("192.0.2.1")
	objective = wire.Objective{Name: "EX1", Flags: 5, LoopCount: 6, Value: wire.Value{1}}
	option    = list{"EX1", 5, 6, 1}
	locators  = []wire.Locator{
		{Addr: addr6, Protocol: wire.TCP, Port: 4443}, {Addr: addr4, Protocol: wire.UDP, Port: 53},
		{FQDN: "a.example.org", Protocol: wire.TCP, Port: 80}, {URI: "https://example.org/a"}, {URI: "coap://example.org", Protocol: wire.UDP, Port: 5683},
	}
	locatorOptions = list{
		list{103, addr6.AsSlice(), 6, 4443}, list{104, addr4.AsSlice(), 17, 53},
		list{105, "a.example.org", 6, 80}, list{106, "https://example.org/a", nil, nil}, list{106, "coap://example.org", 17, 5683},
	}
)

var messages = map[string]struct {
	message wire.Message
	encoded []byte
}{
	"noop":      {wire.Message{}, item(0)},
	"discovery": {wire.Message{Type: wire.Discovery, Session: 1<<32 - 1, Initiator: addr4, Objective: wire.Objective{Name: "EX1", Flags: 1, LoopCount: 255}}, item(1, 1<<32-1, addr4.AsSlice(), list{"EX1", 1, 255})},
	"response with every locator": {
		wire.Message{Type: wire.Response, Initiator: addr6, TTL: time.Minute, Locators: locators, Objective: objective},
		item(append(append(list{2, 0, addr6.AsSlice(), 60000}, locatorOptions...), option)...),
	},
	"divert is flat": {
		wire.Message{Type: wire.Response, Session: 7, Initiator: addr6, TTL: time.Millisecond, Locators: locators, Divert: true},
		item(2, 7, addr6.AsSlice(), 1, append(list{100}, locatorOptions...)),
	},
	"flood keeps an IPv6 locator IPv6": {
		wire.Message{Type: wire.Flood, Session: 7, Initiator: addr6, Flooded: []wire.Tagged{{Objective: objective, Locator: locators[0]}, {Objective: objective}}},
		item(9, 7, addr6.AsSlice(), 0, list{option, locatorOptions[0]}, list{option, list{}}),
	},
	"request":          {wire.Message{Type: wire.RequestSynchronization, Session: 7, Objective: objective}, item(4, 7, option)},
	"accept":           {wire.Message{Type: wire.End, Session: 7, Accept: true}, item(6, 7, list{101})},
	"decline":          {wire.Message{Type: wire.End, Session: 7}, item(6, 7, list{102})},
	"decline, reason":  {wire.Message{Type: wire.End, Session: 7, Reason: "nö"}, item(6, 7, list{102, "nö"})},
	"wait":             {wire.Message{Type: wire.Wait, Session: 7, TTL: 2 * time.Second}, item(7, 7, 2000)},
	"invalid":          {wire.Message{Type: wire.Invalid, Session: 7}, item(99, 7)},
	"invalid, details": {wire.Message{Type: wire.Invalid, Session: 7, Info: wire.Value{1}}, item(99, 7, 1)},
}

func TestEncodingAndDecoding(t *testing.T) {
	for name, c := range messages {
		t.Run(name, func(t *testing.T) {
			if got := c.message.Append([]byte("x")); !bytes.Equal(got[1:], c.encoded) {
				t.Errorf("encoded as %x, want %x", got[1:], c.encoded)
			}
			if got, err := wire.Parse(c.encoded); err != nil || !reflect.DeepEqual(got, c.message) {
				t.Errorf("decoded as %v, %v; want %v", got, err, c.message)
			}
		})
	}
}

func TestMessageWithManyElements(t *testing.T) {
	m, elements := wire.Message{Type: wire.Response, Initiator: addr6}, list{2, 0, addr6.AsSlice(), 0}
	for range 300 {
		m.Locators, elements = append(m.Locators, locators[0]), append(elements, locatorOptions[0])
		if got := m.Append(nil); !bytes.Equal(got, item(elements...)) {
			t.Fatalf("%d locators encoded as %x", len(m.Locators), got)
		}
	}
}

func TestShortTTLDoesNotBecomeZero(t *testing.T) {
	if m, _ := wire.Parse(wire.Message{Type: wire.Wait, TTL: time.Microsecond}.Append(nil)); m.TTL != time.Millisecond {
		t.Errorf("a microsecond travelled as %v", m.TTL)
	}
}

func TestVectors(t *testing.T) {
	for file, count := range map[string]int{"graspy-wire.jsonl": 44, "rfc8990-examples.jsonl": 14} {
		text, err := os.ReadFile(need.Shared(t, "grasp/"+file))
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(text) {
			var v struct{ Name, Hex, Diag, Note string }
			if err := json.Unmarshal(line, &v, json.MatchCaseInsensitiveNames(true)); err != nil {
				t.Fatal(err)
			}
			count--
			t.Run(file+"/"+v.Name, func(t *testing.T) {
				encoded := unhex(t, v.Hex)
				if got := wire.Value(encoded).String(); got != v.Diag {
					t.Errorf("diagnostic notation is %s, want %s", got, v.Diag)
				}
				m, err := wire.Parse(encoded)
				if strings.Contains(v.Note, "not a GRASP message") {
					if !errors.Is(err, wire.ErrMalformed) {
						t.Errorf("a channel item parsed as %v, %v", m, err)
					}
				} else if again := m.Append(nil); err != nil || !bytes.Equal(again, encoded) {
					t.Errorf("parsed as %v, %v, which encodes as %x", m, err, again)
				}
			})
		}
		if count > 0 {
			t.Errorf("%s lacks %d vectors", file, count)
		}
	}
}

func TestLenientDecoding(t *testing.T) {
	request := messages["request"].message
	for name, c := range map[string]struct {
		encoded []byte
		want    wire.Message
	}{
		"long integers":      {unhex(t, "9803 1804 1b0000000000000007 84 7803455831 190005 1806 01"), request},
		"indefinite lengths": {unhex(t, "9f 04 07 9f 7f 6145 625831 ff 05 06 01 ff ff"), request},
		"stray options":      {item(4, 7, list{101}, option, list{100, locatorOptions[0]}, "more"), request},
		"stray in M_END":     {item(6, 7, option, list{101}), messages["accept"].message},
		"unknown locator": {
			item(2, 7, addr6.AsSlice(), 0, list{107, "new"}, locatorOptions[0]),
			wire.Message{Type: wire.Response, Session: 7, Initiator: addr6, Locators: locators[:1]},
		},
	} {
		if got, err := wire.Parse(c.encoded); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, c.want)
		}
	}
}

func TestMalformed(t *testing.T) {
	for name, encoded := range map[string][]byte{
		"nothing":            nil,
		"cut short":          messages["request"].encoded[:8],
		"bytes behind":       append(item(0), 0),
		"not an array":       {0x04},
		"no session":         item(4),
		"session too large":  item(4, 1<<32, option),
		"negative session":   item(4, -1, option),
		"no objective":       item(4, 7),
		"nameless objective": item(4, 7, list{"", 5, 6}),
		"name not UTF-8":     unhex(t, "830407 83 61ff 05 06"),
		"loop count 256":     item(4, 7, list{"EX1", 5, 256}),
		"short initiator":    item(1, 7, []byte{1, 2, 3}, option),
		"no locator":         item(2, 7, addr6.AsSlice(), 0, option),
		"IPv4 as option 103": item(2, 7, addr6.AsSlice(), 0, list{103, addr4.AsSlice(), 6, 1}),
		"port too large":     item(2, 7, addr6.AsSlice(), 0, list{103, addr6.AsSlice(), 6, 65536}),
		"empty flood":        item(9, 7, addr6.AsSlice(), 0),
		"no verdict":         item(6, 7, list{}),
		"wait for text":      item(7, 7, "long"),
	} {
		if m, err := wire.Parse(encoded); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%s: got %v, %v", name, m, err)
		}
	}
	if m, err := wire.Parse(item(42, 7)); !errors.Is(err, wire.ErrUnknownType) || m.Session != 7 {
		t.Errorf("an unknown type gave %v, %v", m, err)
	}
}

func TestTag24(t *testing.T) {
	if got := wire.Embed(unhex(t, "820102")); hex.EncodeToString(got) != "d81843820102" {
		t.Errorf("embedded as %x", []byte(got))
	}
	for value, want := range map[string]string{
		"d81843820102":        "820102",
		"820102":              "820102",
		"d8185f418242 0102ff": "820102",
		"d8184301ffff":        "4301ffff", // graspy's, for bytes that only begin like CBOR
		"":                    "f6",
	} {
		if got := wire.Value(unhex(t, value)).Item(); hex.EncodeToString(got) != want {
			t.Errorf("the item in %s is %x, want %s", value, got, want)
		}
	}
}

func TestLocatorText(t *testing.T) {
	for _, want := range append(locators, wire.Locator{Addr: netip.MustParseAddr("fe80::1%eth0"), Protocol: 41}, wire.Locator{URI: "urn:example:a"}) {
		if got, err := wire.ParseLocator(want.String()); err != nil || got != want {
			t.Errorf("%v read back as %#v, %v", want, got, err)
		}
	}
	for _, text := range []string{"", "fd00::1", "example.org", "example.org:http", "host:70000", "[fd00::1]:80/sctp", "https://a b"} {
		if l, err := wire.ParseLocator(text); err == nil {
			t.Errorf("%q read as %#v", text, l)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range messages {
		f.Add(c.encoded)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		m, err := wire.Parse(encoded)
		if err != nil {
			return
		}
		if again, err := wire.Parse(m.Append(nil)); err != nil || !reflect.DeepEqual(again, m) {
			t.Errorf("%v came back as %v, %v", m, again, err)
		}
		if text := m.String(); strings.ContainsAny(text, "\x1b\r\n") {
			t.Errorf("%q is not safe to print", text)
		}
		m.Objective.Value.Item()
	})
}
