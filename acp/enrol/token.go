package enrol

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/acp/pki"
)

const tokenPrefix = "tendril1-"

// A Token lets one node join one domain. Keep it secret until it is used.
type Token struct {
	secret [16]byte
	pin    [sha256.Size]byte // of the CA's certificate
}

// Invite makes a token that is good until it expires. If node is not empty, it
// is the name that the new node gets.
func Invite(authority *pki.Authority, node, by string, expires time.Time) (Token, error) {
	token := Token{pin: sha256.Sum256(authority.Certificate().Raw)}
	rand.Read(token.secret[:])
	if err := authority.Invite([]byte(token.password()), node, by, expires); err != nil {
		return Token{}, err
	}
	return token, nil
}

func tokenEncoding() *base32.Encoding { return base32.StdEncoding.WithPadding(base32.NoPadding) }

// String returns the token as one word, with a checksum that catches a slip in copying it.
func (t Token) String() string {
	raw := slices.Concat(t.secret[:], t.pin[:])
	raw = binary.BigEndian.AppendUint16(raw, uint16(crc32.ChecksumIEEE(raw)))
	return tokenPrefix + strings.ToLower(tokenEncoding().EncodeToString(raw))
}

// ParseToken reads a token, whatever its letter case and white space.
func ParseToken(text string) (Token, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), ""))
	body, ok := strings.CutPrefix(text, tokenPrefix)
	if !ok {
		return Token{}, errors.New("that is not a token: one starts with " + tokenPrefix + " and comes from `tendril invite`")
	}
	var t Token
	if raw, err := tokenEncoding().DecodeString(strings.ToUpper(body)); err == nil {
		copy(t.pin[:], raw[copy(t.secret[:], raw):])
	}
	if t.String() != text {
		return Token{}, errors.New("the token is cut short or mistyped: copy all of it again")
	}
	return t, nil
}

func (t Token) password() string { return tokenEncoding().EncodeToString(t.secret[:]) }
