package membership

import (
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The supervisor serves these to an administrator. [Supervisor] finds it.
const (
	OpInvite = rpc.Op[InviteInput, Invitation]("tendril-membership:invite")
	OpIssue  = rpc.Op[IssueInput, IssueOutput]("tendril-membership:issue")
	OpList   = rpc.Op[struct{}, Records]("tendril-membership:list")
	OpRevoke = rpc.Urgent[RevokeInput, Records]("tendril-membership:revoke")
)

// opSupervisor is served by every node.
const opSupervisor = rpc.Op[struct{}, string]("tendril-membership:supervisor")

// InviteInput asks for a token.
type InviteInput struct {
	Node    string `json:"node,omitempty"` // empty: the new node names itself
	Seconds uint32 `json:"valid-seconds"`
}

// An Invitation lets one node join.
type Invitation struct {
	Token   string    `json:"token"`
	Node    string    `json:"node,omitempty"`
	Expires time.Time `json:"expires"`
}

// IssueInput asks for a credential whose private key stays with the requester.
type IssueInput struct {
	Identity  pki.Identity `json:"identity"`
	PublicKey []byte       `json:"public-key"` // a SubjectPublicKeyInfo
	Seconds   uint32       `json:"valid-seconds,omitzero"`
	AllDuties string       `json:"all-duties,omitempty"` // see pki.Grant
}

// IssueOutput holds the new certificate and the CA's, in DER.
type IssueOutput struct {
	Certificate []byte `json:"certificate"`
	Anchor      []byte `json:"anchor"`
}

// RevokeInput names a node or a holder of credentials, or gives a serial number.
type RevokeInput struct {
	Name string `json:"name"`
}

// Records are entries of the CA's ledger, oldest first.
type Records struct {
	Certificates []pki.Record `json:"certificate"`
}
