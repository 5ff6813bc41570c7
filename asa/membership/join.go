package membership

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/enrol"
	"github.com/tendril/tendril/acp/media"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/statedir"
)

const joinKeyFile = "join.key"

// A Pledge is a machine that is about to become a node.
type Pledge struct {
	StateDir   string
	Name       string      // asked for; the invitation may give another
	Interfaces []string    // where to look for a member, as patterns
	Media      media.Media // nil: this machine's interfaces
	// Failed, if not nil, hears why an attempt through one neighbour failed.
	Failed func(error)
}

// Join enrols the pledge through any neighbour that is a member, and makes its
// state directory. It keeps trying until ctx ends or the supervisor refuses.
// After any failure, even a crash, the same token can be tried again.
func (p Pledge) Join(ctx context.Context, token enrol.Token) (*statedir.Dir, error) {
	link, err := acp.New(acp.Config{Interfaces: p.Interfaces, Media: p.Media})
	if err != nil {
		return nil, err
	}
	dir, err := statedir.Prepare(p.StateDir)
	if err != nil {
		return nil, err
	}
	key, err := joinKey(dir)
	if err != nil {
		return nil, err
	}

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan error, 1)
	go func() { stopped <- link.Run(running) }()
	var enrolment enrol.Enrolment
	err = enrol.Through(link.Proxies(ctx), func(dial enrol.Dialer) (err error) {
		enrolment, err = enrol.Join(ctx, dial, token, p.Name, key)
		if err != nil && p.Failed != nil && ctx.Err() == nil && !errors.Is(err, enrol.ErrRefused) {
			p.Failed(err)
		}
		return err
	})
	if errors.Is(err, enrol.ErrNoProxy) {
		err = fmt.Errorf("%w: %s", err, p.whyAlone(link.Status()))
	}
	stop()
	if runErr := <-stopped; err != nil {
		return nil, errors.Join(err, runErr)
	}
	if _, err := statedir.Create(p.StateDir, enrolment.Keyring, enrolment.Registrar); err != nil {
		return nil, err
	}
	return dir, os.Remove(dir.File(joinKeyFile))
}

// joinKey returns the key of an earlier attempt, or stores a new one.
func joinKey(dir *statedir.Dir) (crypto.Signer, error) {
	if key, err := pki.ReadKey(dir.File(joinKeyFile)); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key, err := pki.NewKey()
	if err != nil {
		return nil, err
	}
	text, err := pki.EncodeKey(key)
	if err != nil {
		return nil, err
	}
	return key, dir.WriteFile(joinKeyFile, text)
}

func (p Pledge) whyAlone(status acp.Status) string {
	if len(status.Interfaces) == 0 {
		return "no interface matches " + strings.Join(p.Interfaces, " or ")
	}
	var reasons []string
	for _, ifc := range status.Interfaces {
		if ifc.Problem == "" {
			ifc.Problem = "check that the node at the other end runs with --interface on this link"
		}
		reasons = append(reasons, "on "+ifc.Name+", "+ifc.Problem)
	}
	return strings.Join(reasons, "; ")
}
