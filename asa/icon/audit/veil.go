package audit

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/words"
)

// Withheld stands where a reader may not see a text.
const Withheld = "[WITHHELD]"

// What a veil lets through, with pseudonyms for the addresses and nodes in it.
// Prompts are echoed in titles, reasons and errors, so all else is withheld.
const (
	// plainMembers hold one word from a fixed set, a time or a name.
	plainMembers = " state status mode type kind tool op action risk command result rule role before after confidence version outcome dimension mark " +
		"error-type error-code notification-type id task-id step-id intent-id confirmation-id order-id ancestor digest " +
		"time created started received resolved-at resolved-by name node origin agent delegator tenant link dev "
	// opaqueMembers hold anything at all, under any names.
	opaqueMembers = " output data context constraints arguments content details modified-params "
	// plainObjects begin the objects whose key and state have no free text.
	plainObjects = " route address link neighbour rule qdisc task agent the everything "
)

// A veil shows events to a reader who may see neither topology nor prompts
// (ICON OBS-6). A nil veil hides nothing.
type veil struct {
	key     []byte
	nodes   *regexp.Regexp
	address *regexp.Regexp
}

// veilIf returns nil unless a veil is needed.
func (s *Service) veilIf(ctx context.Context, q question, needed bool) (*veil, error) {
	if !needed {
		return nil, nil
	}
	key, err := s.pseudonymKey(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the key for pseudonyms: %w", err)
	}
	return newVeil(key, slices.Concat(s.nodes(ctx, q), s.cfg.Peers.Known(), s.cfg.Neighbours()))
}

func newVeil(key []byte, names []string) (*veil, error) {
	for i, name := range names {
		names[i] = regexp.QuoteMeta(name)
	}
	nodes, err := regexp.Compile(`(?i)(?:` + strings.Join(names, "|") + `)`)
	if err != nil {
		return nil, err
	}
	nodes.Longest()
	return &veil{key, nodes, regexp.MustCompile(`(?i)[0-9a-f]*(?::[0-9a-f]*){2,}(?:(?:\.\d+){3})?|\d+(?:\.\d+){3}`)}, nil
}

func (v *veil) pseudonym(kind, name string) string {
	mac := hmac.New(sha256.New, v.key)
	mac.Write([]byte(kind + " " + name))
	return fmt.Sprintf("%s-%x", kind, mac.Sum(nil)[:5])
}

func (v *veil) node(name string) string {
	if v == nil || name == "" {
		return name
	}
	return v.pseudonym("node", strings.ToLower(name))
}

// words returns text with a pseudonym for each address and each node's name.
func (v *veil) words(text string) string {
	var out strings.Builder
	done := 0
	for _, at := range v.nodes.FindAllStringIndex(text, -1) {
		if !inWord(text, at[0]-1) && !inWord(text, at[1]) {
			out.WriteString(text[done:at[0]] + v.node(text[at[0]:at[1]]))
			done = at[1]
		}
	}
	return v.address.ReplaceAllStringFunc(out.String()+text[done:], func(match string) string {
		for _, word := range []string{match, strings.TrimSuffix(match, ":")} {
			if addr, err := netip.ParseAddr(word); err == nil {
				return v.pseudonym("addr", addr.String()) + match[len(word):]
			} else if mac, err := net.ParseMAC(word); err == nil {
				return v.pseudonym("mac", mac.String()) + match[len(word):]
			}
		}
		return match
	})
}

func inWord(text string, i int) bool {
	return 0 <= i && i < len(text) && (unicode.IsLetter(rune(text[i])) || unicode.IsDigit(rune(text[i])))
}

func (v *veil) event(e eventlog.Event) eventlog.Event {
	if v == nil {
		return e
	}
	kind, _, _ := strings.Cut(e.Object, " ")
	plain := words.Among(kind, plainObjects)
	if plain || v.nodes.FindString(e.Object) == e.Object {
		e.Object = v.words(e.Object)
	} else {
		e.Object = v.pseudonym("object", e.Object)
	}
	e.Node, e.Actor, e.Step = v.node(e.Node), v.words(e.Actor), v.words(e.Step)
	if len(e.Body) > 0 {
		var out bytes.Buffer
		body := bodyVeil{v, plain, jsontext.NewDecoder(bytes.NewReader(e.Body)), jsontext.NewEncoder(&out)}
		if e.Body = nil; body.value("", "") == nil {
			e.Body = bytes.TrimSpace(out.Bytes())
		}
	}
	return e
}

type bodyVeil struct {
	*veil
	plainStates bool
	from        *jsontext.Decoder
	to          *jsontext.Encoder
}

// value copies the value of a member, which is within the one named parent.
func (b bodyVeil) value(parent, member string) error {
	if words.Among(member, opaqueMembers) {
		return errors.Join(b.from.SkipValue(), b.to.WriteToken(jsontext.String(Withheld)))
	}
	token, err := b.from.ReadToken()
	if err != nil {
		return err
	}
	kind := token.Kind()
	if kind == '"' {
		token = jsontext.String(b.text(parent, member, token.String()))
	}
	if err := b.to.WriteToken(token); err != nil || kind != '{' && kind != '[' {
		return err
	}
	for b.from.PeekKind() != '}' && b.from.PeekKind() != ']' {
		parent, member := parent, member // an array passes its own on
		if kind == '{' {
			name, err := b.from.ReadToken()
			if err != nil {
				return err
			}
			if parent, member = member, name.String(); strings.Contains(member, " ") {
				member = b.pseudonym("member", member)
			}
			if err := b.to.WriteToken(jsontext.String(b.words(member))); err != nil {
				return err
			}
		}
		if err := b.value(parent, member); err != nil {
			return err
		}
	}
	if token, err = b.from.ReadToken(); err != nil {
		return err
	}
	return b.to.WriteToken(token)
}

func (b bodyVeil) text(parent, member, text string) string {
	address, _, _ := strings.Cut(text, "/")
	_, notAddress := netip.ParseAddr(address)
	oneWord := len(text) <= 128 && !strings.ContainsFunc(text, unicode.IsSpace)
	switch {
	case member == "node" || member == "origin":
		return b.node(text)
	case oneWord && (notAddress == nil || words.Among(member, plainMembers)),
		b.plainStates && (member == "object" || member == "text" && words.Among(parent, " before after ")):
		return b.words(text)
	}
	return Withheld
}

// outline veils what a trajectory says beside its entries.
func (v *veil) outline(t *Trajectory) {
	if v == nil {
		return
	}
	t.Pseudonymous, t.By, t.Alone = true, v.node(t.By), v.words(t.Alone)
	for i := range t.Tasks {
		t.Tasks[i].Node = v.node(t.Tasks[i].Node)
	}
	for i, source := range t.Sources {
		t.Sources[i].Node, t.Sources[i].Problem = v.node(source.Node), v.words(source.Problem)
	}
	slices.SortFunc(t.Sources, func(a, b Source) int { return strings.Compare(a.Node, b.Node) })
}
