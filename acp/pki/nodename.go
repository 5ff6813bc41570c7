package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/crypto/cryptobyte"
	der "golang.org/x/crypto/cryptobyte/asn1"
)

var (
	oidSubjectAltName = asn1.ObjectIdentifier{2, 5, 29, 17}
	oidAcpNodeName    = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 8, 10}
	oidRegistrar      = asn1.ObjectIdentifier{1, 3, 6, 1, 5, 5, 7, 3, 28} // id-kp-cmcRA
)

// The choices of GeneralName (RFC 5280 §4.2.1.6).
const (
	tagOtherName der.Tag = 0xa0
	tagDNSName   der.Tag = 0x82
	tagURI       der.Tag = 0x86
	tagIPAddress der.Tag = 0x87
	tagExplicit0 der.Tag = 0xa0
)

// A NodeName is an AcpNodeName (RFC 8994 §6.2.2), less its extensions.
type NodeName struct {
	Address netip.Addr // zero if the name has none, or has "0"
	RSub    string     // routing subdomain, usually empty
	Domain  string     // in lower case
}

// ParseNodeName reads an AcpNodeName and ignores its extensions.
func ParseNodeName(s string) (NodeName, error) {
	local, domain, _ := strings.Cut(strings.ToLower(s), "@")
	address, rest, _ := strings.Cut(local, "+")
	rsub, _, _ := strings.Cut(rest, "+")
	if !isHostName(domain) || rsub != "" && !isHostName(rsub) {
		return NodeName{}, fmt.Errorf("AcpNodeName %.200q has no valid domain", s)
	}
	name := NodeName{RSub: rsub, Domain: domain}
	if address == "" || address == "0" {
		return name, nil
	}
	raw, err := hex.DecodeString(address)
	if err != nil || len(raw) != 16 {
		return NodeName{}, fmt.Errorf("the address in AcpNodeName %.200q is not 32 hexadecimal digits", s)
	}
	name.Address = netip.AddrFrom16([16]byte(raw))
	return name, nil
}

func (n NodeName) String() string {
	local := hex.EncodeToString(n.Address.AsSlice())
	if n.RSub != "" {
		local += "+" + n.RSub
	}
	return local + "@" + n.Domain
}

// Prefix returns the /48 in which a registrar numbers the nodes of this
// routing subdomain (RFC 8994 §6.11.2).
func (n NodeName) Prefix() netip.Prefix {
	subdomain := n.Domain
	if n.RSub != "" {
		subdomain = n.RSub + "." + n.Domain
	}
	sum := sha256.Sum256([]byte(subdomain))
	address := [16]byte{0xfd}
	copy(address[1:6], sum[:])
	return netip.PrefixFrom(netip.AddrFrom16(address), 48)
}

// maxNodes is what the 15-bit Node-Number of the Zone sub-scheme can count.
const maxNodes = 1<<15 - 1

// zoneAddress numbers a node in zone 0 (RFC 8994 §6.11.3). The Registrar-ID is
// taken from the CA's key.
func zoneAddress(domain string, ca *x509.Certificate, number uint16) netip.Addr {
	address := NodeName{Domain: domain}.Prefix().Addr().As16()
	registrar := sha256.Sum256(ca.RawSubjectPublicKeyInfo)
	copy(address[8:14], registrar[:])
	binary.BigEndian.PutUint16(address[14:], number<<1)
	return netip.AddrFrom16(address)
}

// isHostName reports whether s is a domain name by RFC 1034 §3.5, as relaxed by RFC 1123.
func isHostName(s string) bool {
	for label := range strings.SplitSeq(s, ".") {
		if label == "" || len(label) > 63 || label[0] == '-' || label[len(label)-1] == '-' ||
			strings.ContainsFunc(label, func(r rune) bool { return !isAlphanumeric(r) && r != '-' }) {
			return false
		}
	}
	return len(s) <= 253
}

// subjectAltName is built here because crypto/x509 cannot write an otherName.
// A node also answers to its name and to loopback, for HTTPS clients.
func subjectAltName(id Identity, domain string) pkix.Extension {
	var b cryptobyte.Builder
	b.AddASN1(der.SEQUENCE, func(b *cryptobyte.Builder) {
		addString(b, tagURI, id.uri(domain))
		if id.Kind != Node {
			return
		}
		b.AddASN1(tagOtherName, func(b *cryptobyte.Builder) {
			b.AddASN1ObjectIdentifier(oidAcpNodeName)
			b.AddASN1(tagExplicit0, func(b *cryptobyte.Builder) {
				addString(b, der.IA5String, NodeName{Address: id.Address, Domain: domain}.String())
			})
		})
		if isHostName(id.Name) {
			addString(b, tagDNSName, id.Name)
		}
		addString(b, tagDNSName, "localhost")
		addString(b, tagIPAddress, "\x7f\x00\x00\x01")
		addString(b, tagIPAddress, string(netip.IPv6Loopback().AsSlice()))
	})
	return pkix.Extension{Id: oidSubjectAltName, Value: b.BytesOrPanic()}
}

func addString(b *cryptobyte.Builder, tag der.Tag, s string) {
	b.AddASN1(tag, func(b *cryptobyte.Builder) { b.AddBytes([]byte(s)) })
}

func nodeNameOf(cert *x509.Certificate) (NodeName, error) {
	for _, extension := range cert.Extensions {
		input := cryptobyte.String(extension.Value)
		var names, name cryptobyte.String
		if !extension.Id.Equal(oidSubjectAltName) || !input.ReadASN1(&names, der.SEQUENCE) {
			continue
		}
		for tag := der.Tag(0); names.ReadAnyASN1(&name, &tag); {
			var oid asn1.ObjectIdentifier
			var value, text cryptobyte.String
			if tag == tagOtherName && name.ReadASN1ObjectIdentifier(&oid) && oid.Equal(oidAcpNodeName) &&
				name.ReadASN1(&value, tagExplicit0) && value.ReadASN1(&text, der.IA5String) {
				return ParseNodeName(string(text))
			}
		}
	}
	return NodeName{}, fmt.Errorf("the certificate of %q has no AcpNodeName", cert.Subject.CommonName)
}
