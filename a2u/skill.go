package a2u

import "strings"

// Names reports whether the intent asks for a skill by its ID: as the
// target-resource, or in words that start with the ID and a colon.
func (i Intent) Names(skill string) bool {
	var id string
	if i.Structured != nil {
		id = i.Structured.Target
	} else if i.NaturalLanguage != nil {
		id, _, _ = strings.Cut(i.NaturalLanguage.Text, ":")
	}
	return strings.EqualFold(strings.TrimSpace(id), skill)
}
