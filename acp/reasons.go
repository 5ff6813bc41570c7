package acp

import (
	"errors"
	"fmt"

	"github.com/quic-go/quic-go"

	"github.com/tendril/tendril/acp/pki"
)

// Why a connection ends or never forms, besides the reasons of package pki.
var (
	errNoSharedMethod = errors.New("it has no secure channel method in common with this node")
	errOwnAddress     = errors.New("both ends have the same ACP address")
	errNoAnswer       = errors.New("it does not answer")
	errDetached       = errors.New("the interface went down or changed")
	errStopping       = errors.New("the node is stopping")
	errReplaced       = errors.New("a newer channel took its place")
	errRestarted      = errors.New("it has restarted")
)

// The codes with which a connection is closed. All but the first refuse the
// certificate of the end that receives them.
const (
	closedOther quic.ApplicationErrorCode = iota
	closedRevoked
	closedDates
	closedForeign
)

func closeCode(why error) quic.ApplicationErrorCode {
	switch {
	case errors.Is(why, pki.ErrRevoked):
		return closedRevoked
	case errors.Is(why, pki.ErrExpired), errors.Is(why, pki.ErrNotYetValid):
		return closedDates
	case errors.Is(why, pki.ErrForeign), errors.Is(why, pki.ErrOtherDomain), errors.Is(why, pki.ErrNotMember):
		return closedForeign
	}
	return closedOther
}

// hangUp closes a connection and tells the peer why.
func hangUp(conn *quic.Conn, why error) {
	_ = conn.CloseWithError(closeCode(why), why.Error()) // it cannot fail
}

// A farewell is the peer's reason for closing. It may be a stranger, so its
// words are quoted.
type farewell struct {
	code  quic.ApplicationErrorCode
	words string
}

func (f farewell) Error() string {
	return fmt.Sprintf("it closed the connection, saying %.300q", f.words)
}

func (f farewell) advice() string {
	switch f.code {
	case closedRevoked:
		return "if this node was revoked and should come back, stop it, empty its state directory, and enrol it with `tendril invite` and `tendril join`"
	case closedDates:
		return clockAdvice
	case closedForeign:
		return "if this node belongs in that one's domain, enrol it there with `tendril invite` and `tendril join`"
	}
	return "run `tendril doctor` on that node"
}

// explain puts QUIC's errors into an operator's words.
func explain(err error) error {
	if closed, ok := errors.AsType[*quic.ApplicationError](err); ok {
		if closed.Remote {
			return farewell{closed.ErrorCode, closed.ErrorMessage}
		}
		return errors.New(closed.ErrorMessage)
	}
	switch {
	case errors.As(err, new(*quic.IdleTimeoutError)), errors.As(err, new(*quic.HandshakeTimeoutError)):
		return errNoAnswer
	case errors.As(err, new(*quic.StatelessResetError)):
		return errRestarted
	}
	return err
}

// adviceFor says what to do about a neighbour with no channel.
func adviceFor(err error) string {
	if f, ok := errors.AsType[farewell](err); ok {
		return f.advice()
	}
	switch code := closeCode(err); {
	case code == closedForeign:
		return "if it belongs in this domain, enrol it with `tendril invite` and `tendril join`"
	case code == closedRevoked:
		return "to let it back, enrol it again with `tendril invite` and `tendril join`"
	case code == closedDates:
		return clockAdvice
	case errors.Is(err, errOwnAddress):
		return cloneAdvice
	case errors.Is(err, errNoSharedMethod):
		return "Tendril's channels are QUIC, so it cannot peer with an IPsec or DTLS ACP; run Tendril on that node"
	}
	return "check that Tendril runs there, and that nothing on the wire drops its traffic"
}

const clockAdvice = "compare the clocks of the two machines; the channel forms by itself once they are right"

const cloneAdvice = "a state directory has been copied; stop the copy, empty its state directory and enrol it with `tendril join`"
