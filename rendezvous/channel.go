package rendezvous

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/tendril/tendril/internal/cborseq"
	"github.com/tendril/tendril/internal/interrupt"
	"github.com/tendril/tendril/internal/must"
)

// DefaultMaxItemSize is the largest item on a channel, unless its objective
// says otherwise.
const DefaultMaxItemSize = 64 << 20

// ErrTooLarge reports an item beyond the channel's limit.
var ErrTooLarge = cborseq.ErrTooLarge

// decoding leaves the size of an item to the channel's own limit.
var decoding = sync.OnceValue(func() cbor.DecMode {
	return must.Get(cbor.DecOptions{
		MaxNestedLevels: cborseq.MaxDepth, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
		DupMapKey: cbor.DupMapKeyEnforcedAPF,
	}.DecMode())
})

var sendBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A Channel carries CBOR items in both directions at once. Items are encoded
// and decoded by github.com/fxamacker/cbor; use its RawMessage to pass one on
// untouched. A Channel is safe for concurrent use, and starts no goroutine.
type Channel struct {
	conn    net.Conn
	maxSize int

	receiving lock
	reader    *cborseq.Reader

	sending lock
	broken  error // a Send stopped within an item
}

// NewChannel carries items on any connection. Zero for maxItemSize means
// [DefaultMaxItemSize].
func NewChannel(conn net.Conn, maxItemSize int) *Channel {
	return &Channel{
		conn: conn, maxSize: cmp.Or(maxItemSize, DefaultMaxItemSize), reader: cborseq.NewReader(conn),
		receiving: make(lock, 1), sending: make(lock, 1),
	}
}

// Send sends v as one item. It waits while the peer is not receiving, so a
// fast sender cannot fill memory. If ctx ends when only part of the item has
// gone, every later Send fails too.
func (c *Channel) Send(ctx context.Context, v any) error {
	buf := sendBuffers.Get().(*bytes.Buffer)
	defer sendBuffers.Put(buf)
	buf.Reset()
	if err := cbor.MarshalToBuffer(v, buf); err != nil {
		return err
	}
	if buf.Len() > c.maxSize {
		return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, buf.Len(), c.maxSize)
	}
	if err := c.sending.acquire(ctx); err != nil {
		return err
	}
	defer c.sending.release()
	if c.broken != nil {
		return c.broken
	}
	return interrupt.Do(ctx, c.conn.SetWriteDeadline, func() error {
		n, err := c.conn.Write(buf.Bytes())
		if err != nil && n > 0 {
			c.broken = fmt.Errorf("an earlier item was cut short: %w", err)
		}
		return err
	})
}

// Receive decodes the next item into what v points to. It returns io.EOF when
// the peer has closed its half. Nothing is lost if ctx ends first, and an item
// that does not fit v is skipped; after any other error, Close the channel.
func (c *Channel) Receive(ctx context.Context, v any) error {
	if err := c.receiving.acquire(ctx); err != nil {
		return err
	}
	defer c.receiving.release()
	defer c.reader.Release()
	var item []byte
	err := interrupt.Do(ctx, c.conn.SetReadDeadline, func() (err error) {
		item, err = c.reader.Next(c.maxSize)
		return err
	})
	if err != nil {
		return err
	}
	return decoding().Unmarshal(item, v)
}

// CloseWrite tells the peer that no more items will come. This side can still
// receive.
func (c *Channel) CloseWrite() error {
	c.sending <- struct{}{}
	defer c.sending.release()
	return closeWrite(c.conn)
}

// Close ends the channel, and any Send or Receive in progress.
func (c *Channel) Close() error { return c.conn.Close() }

// Peer is the other node's verified certificate, or nil without security.
func (c *Channel) Peer() *x509.Certificate { return peerOf(c.conn) }

// RemoteAddr is the other node's address.
func (c *Channel) RemoteAddr() net.Addr { return c.conn.RemoteAddr() }

// Conn turns the channel into a byte stream, which begins after the last item
// received. From then on, use only the stream. It is a [grasp.Stream] if the
// channel came from Dial or Accept.
func (c *Channel) Conn() net.Conn {
	c.receiving <- struct{}{}
	defer c.receiving.release()
	return withUnread(c.conn, c.reader.Rest())
}

// A lock is a mutex whose wait a context can end.
type lock chan struct{}

func (l lock) acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	default:
	}
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l lock) release() { <-l }

// withUnread puts bytes back in front of a connection.
func withUnread(conn net.Conn, unread []byte) net.Conn {
	if len(unread) == 0 {
		return conn
	}
	return &unreadConn{Conn: conn, unread: unread}
}

type unreadConn struct {
	net.Conn
	mu     sync.Mutex
	unread []byte
}

func (c *unreadConn) Read(p []byte) (int, error) {
	c.mu.Lock()
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	c.mu.Unlock()
	if n > 0 {
		return n, nil
	}
	return c.Conn.Read(p)
}

func (c *unreadConn) CloseWrite() error       { return closeWrite(c.Conn) }
func (c *unreadConn) Peer() *x509.Certificate { return peerOf(c.Conn) }

func closeWrite(conn net.Conn) error {
	if conn, ok := conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return fmt.Errorf("close half of a %T: %w", conn, errors.ErrUnsupported)
}

func peerOf(conn net.Conn) *x509.Certificate {
	if conn, ok := conn.(interface{ Peer() *x509.Certificate }); ok {
		return conn.Peer()
	}
	return nil
}
