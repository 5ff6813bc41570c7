package policy

import "slices"

// NewScore is the trust score of an agent that has no verified outcome yet.
const NewScore = 50

// defaultMinTrust lets a new agent fail twice, and supervises it after the third time.
const defaultMinTrust = 25

// A Score says how far an agent is trusted, from 0 to 100 (ICON ARC-7). While it
// is under the agent's min-trust, every change of the agent waits for a person.
type Score struct {
	Agent string `json:"agent" yang:"key"`
	Score uint8  `json:"score"`
}

func (s Situation) score(agent string) int {
	if i := slices.IndexFunc(s.Trust, func(s Score) bool { return agentName(s.Agent) == agent }); i >= 0 {
		return int(s.Trust[i].Score)
	}
	return NewScore
}

// A Standing is what policy lets an agent do unasked.
type Standing struct {
	// Authority is in force now. Ceiling is the document's, which no score exceeds.
	Authority Authority `json:"authority"`
	Ceiling   Authority `json:"ceiling"`
	MinTrust  uint8     `json:"min-trust"`
}

// Standing returns the standing of an agent on this node.
func (s *Service) Standing(agent string) Standing {
	p := s.current.Load().Policy
	now, _ := p.agent(agentName(agent))
	written := p.doc.agent(agentName(agent))
	return Standing{now.Authority, written.Authority, uint8(*written.MinTrust)}
}
