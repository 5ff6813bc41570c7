package yang_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/yang"
)

const (
	first  = `{"id":"1","colour":"red","count":3}`
	second = `{"id":"2","colour":"green"}`
	stock  = `{"name":"a","item":[` + first + `,` + second + `]}`
)

func root() *yang.Node {
	return &yang.Node{Schema: &yang.Schema{}, Nodes: []*yang.Node{must.Get(parse(stock))}}
}

func newFilter(text string) (yang.Filter, error) {
	if strings.HasPrefix(text, "<") {
		return yang.NewSubtree(must.Get(yang.ReadXML([]byte("<filter>" + text + "</filter>"))).Elements)
	}
	return yang.NewXPath(yang.Name(text), []string{"tendril-shop"})
}

func TestFilters(t *testing.T) {
	all, none := yang.Reach{All: true}, yang.Reach{}
	one := func(key string) yang.Reach { return yang.Reach{Keys: []string{key}} }
	for _, c := range []struct {
		filter, want string
		items        yang.Reach
	}{
		{shopTag + `</shop>`, stock, all},
		{`<shop xmlns="urn:other"/>`, ``, none},
		{`<shop colour="red"/>`, ``, none},
		{`<shop><name/></shop>`, `{"name":"a"}`, none},
		{`<shop><name>a</name></shop>`, stock, all},
		{`<shop><item><id> 2 </id></item></shop>`, `{"item":[` + second + `]}`, one("2")},
		{`<shop><item><id>3</id></item></shop>`, ``, one("3")},
		{`<shop><item><colour>red</colour><count/></item></shop>`, `{"item":[` + first + `]}`, all},
		{`<shop><item><count/></item></shop>`, `{"item":[{"id":"1","count":3}]}`, all},
		{`<shop><item><id>2</id></item><item><id>1</id></item></shop>`, `{"item":[` + first + `,` + second + `]}`, yang.Reach{Keys: []string{"2", "1"}}},
		{`/tendril-shop:shop`, stock, all},
		{`/tendril-shop:shop/name`, `{"name":"a"}`, none},
		{`/shop/item[id='2']/colour`, `{"item":[` + second + `]}`, one("2")},
		{`/shop/item[id="x:y"]`, ``, one("x:y")},
		{`/shop/item[id='1' or id='2']/id`, `{"item":[{"id":"1"},{"id":"2"}]}`, all},
		{`/shop/item[id='2']/../item[count > 2]`, `{"item":[` + first + `]}`, all},
		{`//colour[starts-with(text(), 'g')] | /shop/name`, `{"name":"a","item":[` + second + `]}`, all},
	} {
		filter := must.Get(newFilter(c.filter))
		got := ""
		for _, n := range must.Get(filter.Select(root())).Nodes {
			got += string(n.AppendContent(nil))
		}
		if got != c.want || must.Get(filter.Matches(root())) != (c.want != "") {
			t.Errorf("%s selects %s, want %s", c.filter, got, c.want)
		}
		if reach := filter.Reach(schema, schema.Child("tendril-shop", "item")); !reflect.DeepEqual(reach, c.items) {
			t.Errorf("%s reaches %v, want %v", c.filter, reach, c.items)
		}
	}
}

func TestXPathOfAnEventIsABoolean(t *testing.T) {
	for text, want := range map[string]bool{`count(//item) = 2`: true, `/shop/name = 'b'`: false, `not(/other)`: true, `/shop/name != 'replace('`: true} {
		if got := must.Get(must.Get(newFilter(text)).Matches(root())); got != want {
			t.Errorf("%s: %v", text, got)
		}
	}
}

func TestFiltersThatCannotBeEvaluated(t *testing.T) {
	for _, text := range []string{
		``, `/shop[`, `/shop]`, `/shop item`, `/other:shop`, `/shop[nosuch()]`, `/shop[name=$x]`, `/shop) or (1`, `/shop[name='a]`,
		`/shop[replace (name, 'a', 'aa')]`, strings.Repeat("/shop", 1000), strings.Repeat("<a/>", 501),
	} {
		if _, err := newFilter(text); err == nil {
			t.Errorf("%.40q is accepted", text)
		}
	}
	costly := must.Get(newFilter(strings.Repeat("//*[", 12) + "nothing" + strings.Repeat("]", 12)))
	if _, err := costly.Select(root()); err == nil || !strings.Contains(err.Error(), "too many steps") {
		t.Errorf("an exponential expression gave %v", err)
	}
}

func TestFieldsAndDepth(t *testing.T) {
	shop := root().Nodes[0]
	for fields, want := range map[string]string{
		`name`:                    `{"name":"a"}`,
		`item/count`:              `{"item":[{"id":"1","count":3},{"id":"2"}]}`,
		`item(count;colour);name`: stock,
	} {
		if got := must.Get(schema.ParseFields(fields)).SelectTo(shop, 0).AppendContent(nil); string(got) != want {
			t.Errorf("fields=%s gives %s", fields, got)
		}
	}
	for _, fields := range []string{``, `name;`, `name/x`, `item(`, `item(id`, `item(id))`, `item()`, `nosuch`} {
		if _, err := schema.ParseFields(fields); err == nil {
			t.Errorf("fields=%s is accepted", fields)
		}
	}
	for depth, want := range map[int]string{1: `{}`, 2: `{"name":"a","item":[{"id":"1"},{"id":"2"}]}`, 3: stock} {
		if got := shop.Cut(depth).AppendContent(nil); string(got) != want {
			t.Errorf("depth=%d gives %s", depth, got)
		}
	}
}

// No filter panics, and what one selects is valid JSON of the same schema.
func FuzzFilter(f *testing.F) {
	f.Add(`/shop/item[id='2']/../item[count > 2] | //name/text()`)
	f.Add(`item(count;colour);name`)
	f.Fuzz(func(t *testing.T, text string) {
		var selected []*yang.Node
		if fields, err := schema.ParseFields(text); err == nil {
			selected = append(selected, fields.SelectTo(root().Nodes[0], 2))
		}
		if filter, err := yang.NewXPath(yang.Name(text), nil); err == nil {
			root, _ := filter.Select(root())
			selected = append(selected, root.Nodes...)
		}
		for _, n := range selected {
			if _, err := schema.Load(n.AppendContent(nil)); err != nil {
				t.Fatal(err)
			}
		}
	})
}
