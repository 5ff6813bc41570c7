// Package etcd keeps the supervisors' shared state in etcd, 3.4 or later.
package etcd

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/wait"
)

const (
	// maxCommit is within etcd's default limit on a request, 1.5 MiB.
	maxCommit = 1400 << 10
	// A value longer than maxPlain is compressed, so that a large ledger or plan fits.
	maxPlain    = 4 << 10
	maxValue    = 64 << 20
	gzipMagic   = "\x1f\x8b"
	listTimeout = time.Minute
)

// A Store is a [shared.Store] under one prefix of an etcd cluster.
//
// It stays with one member until a request fails. The client's own balancer
// would go on sending every third request to a member that is cut off, for far
// longer than a failover may take.
type Store struct {
	prefix  string
	clients []*clientv3.Client

	mu      sync.Mutex
	current *member
}

// A member is the one in use, until left ends.
type member struct {
	*clientv3.Client
	index int
	left  context.Context
	leave context.CancelFunc
}

// Open does not wait for etcd to answer. With a nil config there is no TLS.
func Open(endpoints []string, config *tls.Config, prefix string) (*Store, error) {
	s := &Store{prefix: prefix}
	reconnect := grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}, MinConnectTimeout: shared.Timeout,
	})
	for _, endpoint := range endpoints {
		client, err := clientv3.New(clientv3.Config{
			Endpoints: []string{endpoint}, TLS: config, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{reconnect, grpc.WithNoProxy()},
			DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: shared.Timeout,
		})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("etcd at %s: %w", endpoint, err), s.Close())
		}
		s.clients = append(s.clients, client)
	}
	s.use(0)
	return s, nil
}

// Close ends the connections.
func (s *Store) Close() (err error) {
	for _, client := range s.clients {
		if failed := client.Close(); !errors.Is(failed, context.Canceled) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

func (s *Store) use(index int) {
	s.current = &member{Client: s.clients[index], index: index}
	s.current.left, s.current.leave = context.WithCancel(context.Background())
}

// ask makes a request of the member in use, and turns to the next if it fails.
// That also ends the other requests that wait for the member.
func (s *Store) ask(caller context.Context, request func(context.Context, *clientv3.Client) error) error {
	s.mu.Lock()
	m := s.current
	s.mu.Unlock()
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(caller))
	defer cancel()
	if len(s.clients) > 1 {
		defer context.AfterFunc(m.left, cancel)()
	}
	err := request(ctx, m.Client)
	if err == nil || errors.Is(caller.Err(), context.Canceled) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == m {
		m.leave()
		s.use((m.index + 1) % len(s.clients))
	}
	if ctx.Err() != nil {
		return fmt.Errorf("etcd at %s does not answer: check that most of its members run, and the certificates", m.Endpoints()[0])
	}
	return fmt.Errorf("etcd at %s: %w", m.Endpoints()[0], err)
}

// read tries each member in turn, while ctx lasts.
func (s *Store) read(ctx context.Context, key string, options ...clientv3.OpOption) (entries []shared.Entry, revision int64, err error) {
	var reply *clientv3.GetResponse
	for range s.clients {
		err = s.ask(ctx, func(ctx context.Context, c *clientv3.Client) (err error) {
			reply, err = c.Get(ctx, s.prefix+key, options...)
			return err
		})
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	if err != nil {
		return nil, 0, err
	}
	entries = make([]shared.Entry, len(reply.Kvs))
	for i, kv := range reply.Kvs {
		if entries[i], err = s.entry(kv); err != nil {
			return nil, 0, err
		}
	}
	return entries, reply.Header.Revision, nil
}

// Get implements [shared.Store].
func (s *Store) Get(ctx context.Context, key string) (shared.Entry, error) {
	entries, _, err := s.read(ctx, key)
	if len(entries) == 0 {
		return shared.Entry{Key: key}, err
	}
	return entries[0], nil
}

// List implements [shared.Store].
func (s *Store) List(ctx context.Context, prefix string) ([]shared.Entry, error) {
	entries, _, err := s.read(ctx, prefix, clientv3.WithPrefix())
	return entries, err
}

// Commit implements [shared.Store].
func (s *Store) Commit(ctx context.Context, unchanged shared.Revisions, writes ...shared.Write) error {
	var conditions []clientv3.Cmp
	for key, revision := range unchanged {
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(s.prefix+key), "=", revision))
	}
	size, ops := 0, make([]clientv3.Op, len(writes))
	for i, w := range writes {
		value := pack(w.Value)
		if size += len(value); size > maxCommit || len(w.Value) > maxValue {
			return fmt.Errorf("%s is %w, which takes %d KiB after compression", w.Key, shared.ErrTooLarge, maxCommit>>10)
		}
		if ops[i] = clientv3.OpPut(s.prefix+w.Key, string(value)); len(value) == 0 {
			ops[i] = clientv3.OpDelete(s.prefix + w.Key)
		}
	}
	var reply *clientv3.TxnResponse
	err := s.ask(ctx, func(ctx context.Context, c *clientv3.Client) (err error) {
		reply, err = c.Txn(ctx).If(conditions...).Then(ops...).Commit()
		return err
	})
	if err == nil && !reply.Succeeded {
		return shared.ErrChanged
	}
	return err
}

// Watch implements [shared.Store].
func (s *Store) Watch(ctx context.Context, prefix string) iter.Seq2[shared.Entry, error] {
	return func(yield func(shared.Entry, error) bool) {
		listing, cancel := context.WithTimeout(ctx, listTimeout)
		entries, revision, err := s.read(listing, prefix, clientv3.WithPrefix())
		cancel()
		for _, e := range entries {
			if !yield(e, nil) {
				return
			}
		}
		if err == nil {
			err = s.ask(ctx, func(ctx context.Context, c *clientv3.Client) error {
				return s.relay(ctx, c.Watch(ctx, s.prefix+prefix, clientv3.WithPrefix(), clientv3.WithRev(revision+1), clientv3.WithFilterDelete()), yield)
			})
		}
		if err != nil {
			yield(shared.Entry{}, err)
		}
	}
}

// relay returns nil only if yield has had enough.
func (s *Store) relay(ctx context.Context, changes clientv3.WatchChan, yield func(shared.Entry, error) bool) error {
	for batch := range changes {
		if err := batch.Err(); err != nil {
			return err
		}
		for _, event := range batch.Events {
			if e, err := s.entry(event.Kv); err != nil || !yield(e, nil) {
				return err
			}
		}
	}
	return cmp.Or(ctx.Err(), io.ErrUnexpectedEOF)
}

// Compact has etcd forget replaced values once they are older than keep, until
// ctx ends. By default it forgets none, and stops taking writes when it is full.
func (s *Store) Compact(ctx context.Context, keep time.Duration) {
	for old := int64(0); wait.For(ctx, keep) == nil; {
		try, cancel := context.WithTimeout(ctx, shared.Timeout)
		_ = s.ask(try, func(ctx context.Context, c *clientv3.Client) error {
			if old > 0 {
				_, _ = c.Compact(ctx, old) // etcd or another supervisor may have been first
			}
			now, err := c.Get(ctx, s.prefix)
			if err == nil {
				old = now.Header.Revision
			}
			return err
		})
		cancel()
	}
}

func pack(value []byte) []byte {
	if len(value) <= maxPlain && !bytes.HasPrefix(value, []byte(gzipMagic)) {
		return value
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(value) // a buffer takes everything
	_ = w.Close()
	return packed.Bytes()
}

func (s *Store) entry(kv *mvccpb.KeyValue) (shared.Entry, error) {
	e := shared.Entry{Key: strings.TrimPrefix(string(kv.Key), s.prefix), Value: kv.Value, Revision: kv.ModRevision}
	if !bytes.HasPrefix(e.Value, []byte(gzipMagic)) {
		return e, nil
	}
	r, err := gzip.NewReader(bytes.NewReader(e.Value))
	if err == nil {
		e.Value, err = io.ReadAll(io.LimitReader(r, maxValue))
	}
	if err != nil {
		return e, fmt.Errorf("the key %s in etcd is damaged: %w", kv.Key, err)
	}
	return e, nil
}
