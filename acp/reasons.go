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
	errClosedByPeer   = errors.New("it closed the connection")
)

// hangUp closes a connection and tells the peer why.
func hangUp(conn *quic.Conn, why error) {
	_ = conn.CloseWithError(0, why.Error()) // it cannot fail
}

// explain puts QUIC's errors into an operator's words.
func explain(err error) error {
	if closed, ok := errors.AsType[*quic.ApplicationError](err); ok {
		if closed.Remote { // perhaps a stranger, whose words are quoted
			return fmt.Errorf("%w, saying %.300q", errClosedByPeer, closed.ErrorMessage)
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
	switch {
	case errors.Is(err, pki.ErrForeign), errors.Is(err, pki.ErrOtherDomain), errors.Is(err, pki.ErrNotMember):
		return "if it belongs in this domain, enrol it with `tendril invite` and `tendril join`"
	case errors.Is(err, pki.ErrRevoked):
		return "to let it back, enrol it again with `tendril invite` and `tendril join`"
	case errors.Is(err, pki.ErrExpired), errors.Is(err, pki.ErrNotYetValid):
		return "compare the clocks of the two machines; the channel forms by itself once they are right"
	case errors.Is(err, errOwnAddress):
		return cloneAdvice
	case errors.Is(err, errNoSharedMethod):
		return "Tendril's channels are QUIC, so it cannot peer with an IPsec or DTLS ACP; run Tendril on that node"
	case errors.Is(err, errClosedByPeer):
		return "run `tendril doctor` on that node"
	}
	return "check that Tendril runs there, and that nothing on the wire drops its traffic"
}

const cloneAdvice = "a state directory has been copied; stop the copy, empty its state directory and enrol it with `tendril join`"
