package peer_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma/peer"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}

// credentials returns a node's keyring and the operator's credential.
func credentials(lab *testnet.Memory, node string) (*pki.Keyring, pki.Credential) {
	dir := must(statedir.Open(lab.StateDir(node)))
	return must(dir.Keyring()), must(dir.Operator())
}

// Any A2A client can ask a node, on the address of its RESTCONF.
func Example() {
	ctx := context.Background()
	lab := must(testnet.UpInMemory(ctx, must(topology.Generate("line:2")), testnet.MemoryOptions{
		Configure: func(_ string, cfg *asa.Config) { cfg.API.Listen = "127.0.0.1:0" },
	}))
	defer lab.Close()
	keyring, operator := credentials(lab, "r1")
	https := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{
		RootCAs: keyring.Trust().Pool(), Certificates: []tls.Certificate{operator.TLS()},
	}}}
	defer https.CloseIdleConnections()

	card := must(agentcard.NewResolver(https).Resolve(ctx, "https://"+lab.Node("r1").APIAddr()))
	client := must(a2aclient.NewFromCard(ctx, card, a2aclient.WithJSONRPCTransport(https)))
	question := a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart("show the ipv4 address of lo on r2"))
	task := must(client.SendMessage(ctx, &a2a.SendMessageRequest{Message: question})).(*a2a.Task)
	fmt.Println(task.Status.State, task.Artifacts[0].Parts[0].Text())
	// Output:
	// TASK_STATE_COMPLETED r2 addresses:
	//   127.0.0.1/8 dev lo scope host
	//   10.0.0.2/32 dev lo
}

// inLab runs a test on three nodes in a line, on fake time.
func inLab(t *testing.T, test func(*testing.T, *testnet.Memory)) {
	synctest.Test(t, func(t *testing.T) {
		lab := must(testnet.UpInMemory(t.Context(), must(topology.Generate("line:3")), testnet.MemoryOptions{}))
		defer lab.Close()
		test(t, lab)
	})
}

// over returns an HTTP client whose connections are rendezvous channels from r3 to a locator.
func over(t *testing.T, lab *testnet.Memory, at grasp.Locator, credential pki.Credential) *http.Client {
	keyring, _ := credentials(lab, "r3")
	transport := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			channel, err := rendezvous.DialLocator(ctx, lab.Node("r3").GRASP(), peer.Objective(), at)
			if err != nil {
				return nil, err
			}
			return channel.Conn(), nil
		},
		TLSClientConfig: &tls.Config{RootCAs: keyring.Trust().Pool(), Certificates: []tls.Certificate{credential.TLS()}},
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// agents finds every agent by GRASP and returns its card and locator by name.
func agents(t *testing.T, lab *testnet.Memory) (map[string]*a2a.AgentCard, map[string]grasp.Locator) {
	_, operator := credentials(lab, "r3")
	cards, locators := map[string]*a2a.AgentCard{}, map[string]grasp.Locator{}
	for at, err := range rendezvous.Locate(t.Context(), lab.Node("r3").GRASP(), peer.Objective()) {
		card := must(agentcard.NewResolver(over(t, lab, must(at, err), operator)).Resolve(t.Context(), "https://localhost"))
		cards[card.Name], locators[card.Name] = card, at
	}
	return cards, locators
}

// dial returns a2a-go's own client, connected from r3 to the agent of r1.
func dial(t *testing.T, lab *testnet.Memory, credential pki.Credential) *a2aclient.Client {
	cards, locators := agents(t, lab)
	const name = "agent@r1"
	if len(cards) != 3 || cards[name] == nil || len(cards[name].Skills) != 9 {
		t.Fatalf("cards: %v", cards)
	}
	return must(a2aclient.NewFromCard(t.Context(), cards[name], a2aclient.WithJSONRPCTransport(over(t, lab, locators[name], credential))))
}

func say(text string) *a2a.SendMessageRequest {
	return &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(text))}
}

func wantState(t *testing.T, result a2a.SendMessageResult, state a2a.TaskState, says string) *a2a.Task {
	t.Helper()
	task := result.(*a2a.Task)
	if task.Status.State != state || !strings.Contains(task.Status.Message.Parts[0].Text(), says) {
		t.Fatalf("the task is %s: %s; want %s: %s", task.Status.State, task.Status.Message.Parts[0].Text(), state, says)
	}
	return task
}

func TestConversation(t *testing.T) {
	inLab(t, func(t *testing.T, lab *testnet.Memory) {
		ctx := t.Context()
		keyring, _ := credentials(lab, "r3")
		client := dial(t, lab, keyring.Agent())
		if err := lab.Configure(ctx, "r2", "ip route del 10.0.0.3/32"); err != nil {
			t.Fatal(err)
		}

		request := say("fix r1 to r9")
		task := wantState(t, must(client.SendMessage(ctx, request)), a2a.TaskStateInputRequired, "r9")
		if again := must(client.SendMessage(ctx, request)).(*a2a.Task); again.ID != task.ID {
			t.Errorf("the same message made a second task")
		}
		answer := say("r3")
		answer.Message.TaskID = task.ID
		wantState(t, must(client.SendMessage(ctx, answer)), a2a.TaskStateAuthRequired, "r2 is missing the route")

		approval := say("yes, approve it")
		approval.Message.TaskID = task.ID
		if _, err := client.SendMessage(ctx, approval); !errors.Is(err, a2a.ErrInvalidParams) {
			t.Errorf("a message to a waiting plan: %v", err)
		}
		list := must(client.ListTasks(ctx, &a2a.ListTasksRequest{Status: a2a.TaskStateAuthRequired}))
		if len(list.Tasks) != 1 || list.Tasks[0].ID != task.ID {
			t.Errorf("waiting tasks: %v", list.Tasks)
		}
		if state := must(client.CancelTask(ctx, &a2a.CancelTaskRequest{ID: task.ID})).Status.State; state != a2a.TaskStateCanceled {
			t.Errorf("after a cancel: %s", state)
		}
		if _, err := client.GetTask(ctx, &a2a.GetTaskRequest{ID: "task-none"}); !errors.Is(err, a2a.ErrTaskNotFound) {
			t.Errorf("an unknown task: %v", err)
		}
	})
}

func TestStreamOfAStructuredIntent(t *testing.T) {
	inLab(t, func(t *testing.T, lab *testnet.Memory) {
		_, operator := credentials(lab, "r3")
		data := a2a.NewDataPart(map[string]any{"type": "DIAGNOSE", "target-resource": "r3", "constraints": map[string]any{}})
		var state a2a.TaskState
		var artifacts []*a2a.Artifact
		for event, err := range dial(t, lab, operator).SendStreamingMessage(t.Context(), &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, data)}) {
			switch e := must(event, err).(type) {
			case *a2a.Task:
				state, artifacts = e.Status.State, e.Artifacts
			case *a2a.TaskStatusUpdateEvent:
				state = e.Status.State
			case *a2a.TaskArtifactUpdateEvent:
				artifacts = append(artifacts, e.Artifact)
			}
		}
		if state != a2a.TaskStateCompleted || len(artifacts) != 1 || artifacts[0].Parts[1].Data().(map[string]any)["healthy"] != true {
			t.Errorf("%s, %+v", state, artifacts)
		}
	})
}

func TestBeingInTheACPGrantsNothing(t *testing.T) {
	inLab(t, func(t *testing.T, lab *testnet.Memory) {
		keyring, operator := credentials(lab, "r3")
		read := func(credential pki.Credential, origin, op string) (string, error) {
			request := say(fmt.Sprintf(`{"task":{"id":"task-1","origin":%q},"action":{"tool":"linux","op":%q}}`, origin, op))
			request.Message.Extensions = []string{peer.ReadExtension}
			result, err := dial(t, lab, credential).SendMessage(t.Context(), request)
			if err != nil {
				return "", err
			}
			return result.(*a2a.Message).Parts[0].Text(), nil
		}
		if text, err := read(keyring.Agent(), "r3", "interfaces"); !strings.Contains(text, "10.0.0.1/32") {
			t.Errorf("an agent's own read: %s, %v", text, err)
		}
		if text, err := read(keyring.Agent(), "r3", "set-link"); !strings.Contains(text, `"refusal"`) {
			t.Errorf("a change sent as a read: %s, %v", text, err)
		}
		stranger := must(must(pki.NewAuthority("example.net")).IssueNode("r3", false)).Agent()
		for name, credential := range map[string]pki.Credential{"the node": keyring.Node(), "the operator": operator, "another domain's agent": stranger} {
			if text, err := read(credential, "r3", "interfaces"); err == nil {
				t.Errorf("%s read %s", name, text)
			}
		}
		if _, err := read(keyring.Agent(), "r2", "interfaces"); !errors.Is(err, a2a.ErrUnauthorized) {
			t.Errorf("a read for another node's task: %v", err)
		}
		for size, fits := range map[int]bool{1<<20 - 1000: true, 8 << 20: false} {
			if _, err := read(keyring.Agent(), "r3", strings.Repeat("a", size)); (err == nil) != fits {
				t.Errorf("a request of %d bytes: %v", size, err)
			}
		}
		if _, err := dial(t, lab, keyring.Node()).SendMessage(t.Context(), say("show routes")); err == nil {
			t.Error("a node's certificate opened a task")
		}
	})
}

func TestIsolatedAgentReadsNothingAndARestartedOneIsFound(t *testing.T) {
	inLab(t, func(t *testing.T, lab *testnet.Memory) {
		ctx := t.Context()
		conn := must(lab.Client("r1"))
		defer conn.Close()
		show := func() a2u.TaskState {
			return must(a2u.NewClient(conn).Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("show routes on r3"), WaitSeconds: 60})).State
		}
		states := []a2u.TaskState{show()}
		if err := errors.Join(lab.Restart(ctx, "r3"), lab.Converge(ctx)); err != nil {
			t.Fatal(err)
		}
		states = append(states, show())
		must(icon.Isolate.Send(ctx, conn, icon.Order{Target: icon.Target{Agent: "r3"}}))
		states = append(states, show())
		if want := []a2u.TaskState{a2u.Completed, a2u.Completed, a2u.Failed}; !slices.Equal(states, want) {
			t.Errorf("got %v, want %v", states, want)
		}
	})
}
