package asa

import "context"

// MembershipConfig holds the settings of enrolment and renewal.
type MembershipConfig struct{}

type membershipPart struct{}

func (n *Node) wireMembership(context.Context) error { return nil }
