package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// fanOut times from submitting a task until every subscriber has read of its end.
func (r *a2uRig) fanOut(_ context.Context, row string) error {
	const subscribers = 1000
	heard := make(chan struct{}, subscribers)
	for range subscribers {
		body, err := r.call("ietf-subscribed-notifications:establish-subscription", `{"stream":"NETCONF"}`)
		if err != nil {
			return err
		}
		response, err := r.http.Get(a2uMember(body, "uri"))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		lines := bufio.NewScanner(response.Body)
		go func() {
			for lines.Scan() {
				if bytes.Contains(lines.Bytes(), []byte("task-completed")) {
					heard <- struct{}{}
				}
			}
		}()
	}
	return r.latency(row, func() error {
		err, timeout := r.waitingTask(), time.After(time.Minute)
		for i := 0; i < subscribers && err == nil; i++ {
			select {
			case <-heard:
			case <-timeout:
				err = errors.New("a subscriber heard nothing")
			}
		}
		return err
	})
}

// latency reports the mean time of op, for one client.
func (r *a2uRig) latency(row string, op func() error) error {
	rates, err := a2uRates(1, op)
	if err == nil {
		r.Report(Row{Name: row, Tendril: 1000 / rates[0], Unit: "ms", LowerIsBetter: true})
	}
	return err
}

func (r *a2uRig) throughCBOR(ctx context.Context, row string) error {
	connection := rpc.NewClient(r.operator, r.dir.DialControl)
	defer connection.Close()
	client := a2u.NewClient(connection)
	return r.latency(row, func() error {
		out, err := client.Submit(ctx, a2u.SubmitInput{Intent: a2u.Goal(a2u.Query, "interfaces"), WaitSeconds: 30})
		return a2uCompleted([]byte(out.State), err)
	})
}

func (r *a2uRig) throughCLI(ctx context.Context, row string) error {
	return r.latency(row, func() error {
		cmd := r.command(ctx, "submit", "-", "--json")
		cmd.Stdin = strings.NewReader("{" + a2uIntent + "}")
		return a2uCompleted(cmd.Output())
	})
}

func (r *a2uRig) throughNETCONF(_ context.Context, row string) error {
	connection, err := r.dialNETCONF()
	if err != nil {
		return err
	}
	defer connection.Close()
	channel, requests, err := connection.OpenChannel("session", nil)
	if err != nil {
		return err
	}
	go ssh.DiscardRequests(requests)
	if _, err := channel.SendRequest("subsystem", true, ssh.Marshal(struct{ Name string }{"netconf"})); err != nil {
		return err
	}
	const base, end = `xmlns="urn:ietf:params:xml:ns:netconf:base:1.0"`, "]]>]]>"
	buffer := make([]byte, 32<<10)
	exchange := func(message string) (reply []byte, err error) {
		for _, err = io.WriteString(channel, message+end); err == nil && !bytes.HasSuffix(reply, []byte(end)); {
			var n int
			n, err = channel.Read(buffer)
			reply = append(reply, buffer[:n]...)
		}
		return reply, err
	}
	if _, err := exchange(`<hello ` + base + `><capabilities><capability>urn:ietf:params:netconf:base:1.0</capability></capabilities></hello>`); err != nil {
		return fmt.Errorf("hello: %w", err)
	}
	return r.latency(row, func() error {
		return a2uCompleted(exchange(`<rpc ` + base + ` message-id="1"><submit-intent xmlns="urn:ietf:params:xml:ns:yang:ietf-nma-a2u">` +
			`<intent><mode>structured</mode><structured><type>QUERY</type><target-resource>interfaces</target-resource><constraints/></structured></intent>` +
			`<wait-seconds xmlns="urn:tendril:yang:tendril-a2u">30</wait-seconds></submit-intent></rpc>`))
	})
}

func (r *a2uRig) dialNETCONF() (*ssh.Client, error) {
	hostKey, err := pki.ReadKey(r.dir.File("netconf-host.key"))
	if err != nil {
		return nil, err
	}
	host, hostErr := ssh.NewPublicKey(hostKey.Public())
	own, ownErr := ssh.NewSignerFromSigner(r.operator.Key)
	if err := errors.Join(hostErr, ownErr); err != nil {
		return nil, err
	}
	return ssh.Dial("tcp", r.host+a2uNETCONFPort, &ssh.ClientConfig{
		User: r.operator.Name, Auth: []ssh.AuthMethod{ssh.PublicKeys(own)}, HostKeyCallback: ssh.FixedHostKey(host),
	})
}
