package builtin

import (
	"fmt"
	"slices"

	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
)

// heed makes a supervisor's facts part of a survey and a request, and says what
// it has made of each (ICON INT-4).
func heed(s *survey.Survey, r *intent.Request, knowledge, nodes []string) (lines []string) {
	facts, unread := intent.Facts(knowledge, nodes)
	for _, f := range facts {
		near := survey.Port{Node: f.Node, Link: f.Interface}
		t := &r.Traffic
		switch {
		case f.Addr.IsValid():
			s.Assign(f.Addr, f.Node)
			lines = append(lines, fmt.Sprintf("As I was told, I take %s to belong to %s.", f.Addr, f.Node))
		case f.Peer != "":
			s.Distrust(near, survey.Port{Node: f.Peer})
			lines = append(lines, fmt.Sprintf("As I was told, I use no link between %s and %s.", f.Node, f.Peer))
		case f.Interface != "" || r.Kind == intent.Change:
			s.Distrust(near, survey.Port{})
			lines = append(lines, fmt.Sprintf("As I was told, I send no traffic through %s.", near))
		case !t.To.IsZero() && slices.Contains([]string{nodeOf(s, t.From), nodeOf(s, t.To)}, f.Node):
			lines = append(lines, fmt.Sprintf("I was told to keep off %s, but it is an end of this traffic.", f.Node))
		default:
			t.Avoid = append(t.Avoid, f.Node)
			lines = append(lines, fmt.Sprintf("As I was told, I send no traffic through %s.", f.Node))
		}
	}
	for _, text := range unread {
		lines = append(lines, fmt.Sprintf("I was told %q, and do not understand it, so I have only read the network afresh. "+
			`I understand facts such as "the r2-r4 link is unreliable", "r3 is in maintenance" and "10.0.0.4 is on r4".`, text))
	}
	return lines
}

func nodeOf(s *survey.Survey, end intent.End) string {
	switch {
	case end.IsZero():
		return s.Self()
	case end.Node != "":
		return end.Node
	}
	if r := s.Owner(end.Addr); r != nil {
		return r.Name
	}
	return ""
}
