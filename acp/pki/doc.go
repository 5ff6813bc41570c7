// Package pki says who is who in a Tendril domain: its certificate authority,
// the certificates of nodes (RFC 8994 §6.2) and the credentials of people,
// systems and agents.
//
// An [Authority] issues and revokes. A [Trust] verifies, and tells the holders
// of live connections when a certificate stops being good. A [Keyring] is what
// one node holds: its two credentials and its Trust. All three are safe for
// concurrent use.
//
// A certificate states its [Identity] in a URI subjectAltName, such as
//
//	tendril://example.net/person/alice?role=approve&role=read-only
//
// so a certificate that the same CA issued for another purpose grants nothing.
// The domain's CA is the trust anchor and signs every certificate directly,
// even if it is itself an intermediate of a larger hierarchy.
package pki
