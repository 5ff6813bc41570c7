package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/textfile"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// cli holds what every command shares.
type cli struct {
	in       io.Reader
	out, err io.Writer

	stateDir              string
	server, cert, key, ca string
	node                  string
	json                  bool

	connected *rpc.Client
}

func (c *cli) addGlobalFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.stateDir, "state-dir", statedir.Default(), "the local node's state `directory`")
	flags.StringVar(&c.server, "server", "", "talk to the node at `HOST:PORT` instead of the local one")
	flags.StringVar(&c.cert, "cert", "", "sign with the credential in this `file` instead of the operator's")
	flags.StringVar(&c.key, "key", "", "the `file` with that credential's key")
	flags.StringVar(&c.ca, "ca", "", "the `file` with the domain's CA certificate, for --server")
	flags.StringVar(&c.node, "node", "", "send the request on across the ACP to the node of this `name`")
	flags.BoolVar(&c.json, "json", false, "print JSON, one object a line")
	flags.VisitAll(func(f *pflag.Flag) { fromEnvironment(flags, f.Name) })
}

// dir opens the local node's state directory.
func (c *cli) dir() (*statedir.Dir, error) { return statedir.Open(c.stateDir) }

// credential returns what the command signs with.
func (c *cli) credential() (pki.Credential, error) {
	if (c.cert == "") != (c.key == "") {
		return pki.Credential{}, usagef("--cert and --key go together")
	}
	if c.cert != "" {
		return pki.ReadCredential(c.cert, c.key)
	}
	dir, err := c.dir()
	if err != nil && c.server != "" {
		return pki.Credential{}, usagef("--server needs --cert, --key and --ca")
	} else if err != nil {
		return pki.Credential{}, err
	}
	return dir.Operator()
}

// client returns a client of the node that the flags name. It dials at its first call.
func (c *cli) client() (*rpc.Client, error) {
	if c.connected == nil {
		var err error
		if c.connected, err = c.connect(); err != nil {
			return nil, err
		}
	}
	return c.connected.On(c.node), nil
}

func (c *cli) connect() (*rpc.Client, error) {
	credential, err := c.credential()
	if err != nil {
		return nil, err
	}
	dir, err := c.dir()
	if c.server == "" {
		if err != nil {
			return nil, err
		}
		return rpc.NewClient(credential, dir.DialControl), nil
	}
	path := c.ca
	if path == "" {
		if err != nil {
			return nil, usagef("--server needs --ca")
		}
		path = dir.File("ca.pem")
	}
	ca, err := pki.ReadCertificate(path)
	if err != nil {
		return nil, err
	}
	return rpc.NewClient(credential, rpc.DialHTTPS(c.server, credential, pki.NewTrust(credential.Domain, ca))), nil
}

func (c *cli) close() {
	if c.connected != nil {
		c.connected.Close()
	}
}

// An operation is an [rpc.Op] or an [rpc.Urgent].
type operation[In, Out any] interface {
	Call(context.Context, *rpc.Client, In) (Out, error)
}

// call calls an operation of the node that the flags name.
func call[In, Out any](ctx context.Context, c *cli, op operation[In, Out], in In) (out Out, _ error) {
	client, err := c.client()
	if err != nil {
		return out, err
	}
	return op.Call(ctx, client, in)
}

// report is [call], and then [printAs].
func report[In, Out any](ctx context.Context, c *cli, op operation[In, Out], in In, text func(io.Writer, Out)) (Out, error) {
	out, err := call(ctx, c, op, in)
	if err == nil {
		err = printAs(c, out, text)
	}
	return out, err
}

// readInput returns the text of a file that a person wrote, or of stdin for "-".
func (c *cli) readInput(path string, limit int64) ([]byte, error) {
	if path != "-" {
		return textfile.ReadFile(path, limit)
	}
	text, err := textfile.Read(c.in, limit)
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	return text, nil
}
