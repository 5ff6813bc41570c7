package yang_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/yang"
)

type colour string

func (colour) Values() []colour { return []colour{"red", "green"} }

type shop struct {
	Name    string         `json:"name" yang:"mandatory,length=1..8"`
	Open    bool           `json:"open"`
	Visits  uint64         `json:"visits,string"`
	Rating  float64        `json:"rating,string"`
	Founded time.Time      `json:"founded"`
	Logo    []byte         `json:"logo"`
	Listed  yang.Empty     `json:"listed"`
	Kind    yang.Name      `json:"kind"`
	Tags    []string       `json:"tag"`
	Items   []item         `json:"item"`
	Notes   jsontext.Value `json:"notes"`
	Owner   *struct {
		ID string `json:"id" yang:"mandatory"`
	} `json:"tendril-extra:owner"`
}

type item struct {
	Colour colour `json:"colour"`
	ID     string `json:"id" yang:"key"`
	Count  uint8  `json:"count" yang:"range=1..10"`
}

var schema = yang.For[shop]("tendril-shop", "shop")

const (
	full = `{"name":"a<&\"\r\n😀","open":true,"visits":"18446744073709551615","rating":"-1.5","founded":"2026-06-30T10:00:00+02:00",` +
		`"logo":"AQI=","listed":[null],"kind":"ietf-datastores:running","tag":["x"],` +
		`"item":[{"id":"1","colour":"red","count":3},{"id":"2","colour":"green"}],` +
		`"notes":{"n":7,"ietf-incident:s":["p","q"],"o":{"t":true}},"tendril-extra:owner":{"id":"me"}}`
	shopTag = `<shop xmlns="urn:tendril:yang:tendril-shop">`
)

func parseXML(text string) (*yang.Node, error) {
	e, err := yang.ReadXML([]byte(text))
	if err != nil {
		return nil, err
	}
	return schema.ParseXML(e)
}

func parse(text string) (*yang.Node, error) {
	if strings.HasPrefix(text, "<") {
		return parseXML(text)
	}
	return schema.ParseJSON([]byte(text))
}

func TestEveryTypeSurvivesXML(t *testing.T) {
	asXML := must.Get(parse(full)).Element().Append(nil, "")
	if got := must.Get(parse(string(asXML))).AppendContent(nil); string(got) != full {
		t.Errorf("through\n%s\ncame\n%s", asXML, got)
	}
}

func TestFormsOfOneDocument(t *testing.T) {
	const want = `{"name":"a","item":[{"id":"1","count":3}]}`
	for name, text := range map[string]string{
		"wrapped":         `{"tendril-shop:shop":` + want + `}`,
		"BOM and CRLF":    "\uFEFF{\r\n\"tendril-shop:shop\":\r\n" + want + "}\r\n",
		"XML":             "<?xml version=\"1.0\"?>\r\n<!-- hello -->" + shopTag + "\r\n<name>a</name><item><id>1</id><count> +03 </count></item></shop>",
		"XML with prefix": `<s:shop xmlns:s="urn:tendril:yang:tendril-shop"><s:name><![CDATA[a]]></s:name><s:item><s:id>1</s:id><s:count>3</s:count></s:item></s:shop>`,
	} {
		if n, err := parse(text); err != nil || string(n.AppendContent(nil)) != want {
			t.Errorf("%s: %v, %v", name, n, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	with := func(member string) string { return `{"name":"a",` + member + `}` }
	xmlWith := func(element string) string { return shopTag + `<name>a</name>` + element + `</shop>` }
	for _, c := range []struct{ text, tag, says string }{
		{``, yang.Malformed, "empty"},
		{`{"name":"a"`, yang.Malformed, "EOF"},
		{`{"name":"a"} {}`, yang.Malformed, "follows"},
		{`[]`, yang.InvalidValue, "object"},
		{`{}`, yang.MissingElement, "name: is required"},
		{`{"name":"` + strings.Repeat("a", yang.MaxSize) + `"}`, yang.TooBig, "over"},
		{`{"name":"123456789"}`, yang.InvalidValue, "9 characters"},
		{`{"name":"\u0007"}`, yang.InvalidValue, "U+0007"},
		{`{"name":"\uffff"}`, yang.InvalidValue, "U+FFFF"},
		{`{"name":"\ud800"}`, yang.Malformed, "surrogate"},
		{"{\"name\":\"\xff\"}", yang.Malformed, "UTF-8"},
		{`{"name":null}`, yang.InvalidValue, "string"},
		{`{"tendril-shop:shop":{"name":"a"},"name":"b"}`, yang.UnknownElement, "name"},
		{with(`"name":"b"`), yang.Malformed, "duplicate"},
		{with(`"NAME":"b"`), yang.UnknownElement, "NAME"},
		{with(`"tendril-shop:name":"b"`), yang.UnknownElement, "only where the module changes"},
		{with(`"owner":{"id":"me"}`), yang.UnknownElement, "tendril-extra:owner"},
		{with(`"tendril-extra:owner":{}`), yang.MissingElement, "owner/id"},
		{with(`"open":"true"`), yang.InvalidValue, "without quotes"},
		{with(`"visits":1`), yang.InvalidValue, "in quotes"},
		{with(`"founded":"2026-06-30 10:00"`), yang.InvalidValue, "date and time"},
		{with(`"tag":"x"`), yang.InvalidValue, "array"},
		{with(`"item":[{}]`), yang.MissingElement, "item/id"},
		{with(`"item":[{"id":"1","count":"3"}]`), yang.InvalidValue, "item/count: must be a number"},
		{with(`"item":[{"id":"1","count":0}]`), yang.InvalidValue, "outside 1..10"},
		{with(`"item":[{"id":"1","count":1.5}]`), yang.InvalidValue, "whole number"},
		{with(`"item":[{"id":"1","colour":"RED"}]`), yang.InvalidValue, "red, green"},
		{with(`"notes":[]`), yang.InvalidValue, "object"},
		{with(`"notes":{"a":null}`), yang.InvalidValue, "notes/a: null"},
		{with(`"notes":{"a":[null,1]}`), yang.InvalidValue, "[null]"},
		{with(`"notes":{"a":[[1]]}`), yang.InvalidValue, "may not hold an array"},
		{with(`"notes":{"a":[1,{}]}`), yang.InvalidValue, "only objects or only scalars"},
		{with(`"notes":{"a":[1,1]}`), yang.InvalidValue, "twice"},
		{with(`"notes":{"10.0.0.1":1}`), yang.InvalidValue, "identifier"},
		{with(`"notes":` + strings.Repeat(`{"a":`, 64)), yang.Malformed, "64 levels"},
		{`<!DOCTYPE a [<!ENTITY b "c">]>` + xmlWith(``), yang.Malformed, "document type"},
		{xmlWith(``) + `<more/>`, yang.Malformed, "one element"},
		{xmlWith(`<open>`), yang.Malformed, "bad XML"},
		{xmlWith(`<name>b</name>`), yang.Malformed, "repeated"},
		{xmlWith(`<open xmlns="">true</open>`), yang.UnknownElement, "open"},
		{xmlWith(`<open>true,"tag":[]</open>`), yang.InvalidValue, "neither true nor false"},
		{xmlWith(`<open><a/></open>`), yang.InvalidValue, "leaf"},
		{xmlWith(`words`), yang.InvalidValue, "not text"},
		{xmlWith(`<notes><a xmlns="urn:other"/></notes>`), yang.InvalidValue, "urn:other"},
		{xmlWith(`<notes>` + strings.Repeat(`<a>`, 64)), yang.Malformed, "64 levels"},
	} {
		_, err := parse(c.text)
		if e, ok := errors.AsType[*yang.Error](err); !ok || e.Tag != c.tag || !strings.Contains(e.Error(), c.says) {
			t.Errorf("%.80s: got %#v, want %s that says %q", c.text, err, c.tag, c.says)
		}
	}
}

func TestAnydataIsKeptAsSent(t *testing.T) {
	const want = `{"name":"a","notes":{"big":9007199254740993,"e":[null],"none":[],"z":1.50}}`
	if got := must.Get(parse(want)).AppendContent(nil); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestOddAnydataStaysTextInXML(t *testing.T) {
	n := must.Get(schema.Load([]byte(`{"notes":{"<a>/":[[1]],"b":"\u0007]]>]]>"}}`)))
	const want = shopTag + `<notes><member name="&lt;a&gt;/"><entry>1</entry></member><b>` + "\uFFFD" + `]]&gt;]]&gt;</b></notes></shop>`
	if got := n.Element().Append(nil, ""); string(got) != want {
		t.Errorf("got %s", got)
	}
}

// Whatever is accepted is accepted again as it is written out, and is well-formed as XML.
func FuzzParse(f *testing.F) {
	f.Add(full)
	f.Add(string(must.Get(parse(full)).Element().Append(nil, "")))
	f.Fuzz(func(t *testing.T, text string) {
		n, err := parse(text)
		if err != nil {
			return
		}
		written := string(n.AppendContent(nil))
		if again, err := parse(written); err != nil || string(again.AppendContent(nil)) != written {
			t.Fatalf("%s is not read back: %v", written, err)
		}
		if _, err := yang.ReadXML(n.Element().Append(nil, "")); err != nil && !strings.Contains(err.Error(), "over") {
			t.Fatal(err)
		}
	})
}
