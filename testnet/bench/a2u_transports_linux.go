package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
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
	call, err := netconfSession(connection)
	if err != nil {
		return err
	}
	submit, err := netconfRPC("ietf-nma-a2u:submit-intent", jsontext.Value(a2uWaiting))
	if err != nil {
		return err
	}
	return r.latency(row, func() error { return a2uCompleted(call(submit)) })
}

// netconfSession returns a function that sends the body of an <rpc> and returns the reply.
func netconfSession(connection *ssh.Client) (func(body string) ([]byte, error), error) {
	channel, requests, err := connection.OpenChannel("session", nil)
	if err != nil {
		return nil, err
	}
	go ssh.DiscardRequests(requests)
	if _, err := channel.SendRequest("subsystem", true, ssh.Marshal(struct{ Name string }{"netconf"})); err != nil {
		return nil, err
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
	_, err = exchange(`<hello ` + base + `><capabilities><capability>urn:ietf:params:netconf:base:1.0</capability></capabilities></hello>`)
	return func(body string) ([]byte, error) {
		return exchange(`<rpc ` + base + ` message-id="1">` + body + `</rpc>`)
	}, err
}

// netconfRPC turns an RFC 7951 member with no lists in it into XML.
func netconfRPC(name string, value jsontext.Value) (string, error) {
	var xmlns string
	if module, local, ok := strings.Cut(name, ":"); ok && strings.HasPrefix(module, "ietf-") {
		name, xmlns = local, ` xmlns="urn:ietf:params:xml:ns:yang:`+module+`"`
	} else if ok {
		name, xmlns = local, ` xmlns="urn:tendril:yang:`+module+`"`
	}
	var content string
	var members map[string]jsontext.Value
	if value.Kind() != '{' {
		content = html.EscapeString(strings.Trim(string(value), `"`))
	} else if err := json.Unmarshal(value, &members); err != nil {
		return "", err
	}
	for name, value := range members {
		element, err := netconfRPC(name, value)
		if err != nil {
			return "", err
		}
		content += element
	}
	return fmt.Sprintf("<%s%s>%s</%[1]s>", name, xmlns, content), nil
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
