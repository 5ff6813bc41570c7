package peer

import "github.com/tendril/tendril/asa/nma/builtin/survey"

// Adjacent returns this node's neighbours, with those that it has lost. Do not modify it.
func (d *Domain) Adjacent() []survey.Adjacency {
	adjacent, _ := d.neighbours()
	return adjacent
}
