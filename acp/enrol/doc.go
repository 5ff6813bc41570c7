// Package enrol gets certificates to nodes by EST (RFC 7030), over streams that
// its caller provides.
//
// A new node has only a [Token] and a cable. It calls [Join], which talks TLS
// to the domain's [Registrar] through a neighbour that runs [Relay], as in
// RFC 8995 §4. The token's pin lets the node recognise the domain, and its
// secret lets the domain recognise the node. This is not BRSKI: there is no
// manufacturer's certificate, voucher or MASA.
//
// A member calls [Renew] before its certificate runs out (RFC 8994 §6.2.5).
//
// The registrar serves /cacerts, /simpleenroll and /simplereenroll, and issues
// the certificate of a node's built-in agent at agent/simpleenroll. It leaves
// out /csrattrs, /fullcmc, /serverkeygen and tls-unique, which TLS 1.3 lacks.
package enrol
