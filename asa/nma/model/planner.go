// Package model has a language model work on what the built-in agent cannot
// parse or explain. It speaks to any OpenAI-compatible chat endpoint.
//
// The model gets the tools of package toolbox, so it sees only redacted text
// and can only read and propose. Nothing that it says is trusted: its plans
// pass the gate, rated high at the least, and its citations are checked.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin"
	"github.com/tendril/tendril/asa/nma/toolbox"
	"github.com/tendril/tendril/internal/textfile"
)

// Agent is the name that a task goes by, in policy, orders and the log, while the model has it.
const Agent = "model"

// Config names a model and what it may spend on one turn at a task.
type Config struct {
	// URL is the endpoint's base, such as http://127.0.0.1:11434/v1.
	URL  string `yaml:"url"`
	Name string `yaml:"name"`
	// KeyFile, if set, holds the API key.
	KeyFile string `yaml:"key-file"`
	// Runbooks, if set, is a folder of .md and .txt files.
	Runbooks string `yaml:"runbooks"`
	// MaxTokens counts input and output over all requests. Zero is 200,000.
	MaxTokens int `yaml:"max-tokens"`
	// MaxSteps counts the model's replies. Zero is 16.
	MaxSteps int `yaml:"max-steps"`
	// Timeout is how long the model may take in all. Zero is 2 minutes.
	Timeout time.Duration `yaml:"timeout"`
}

// A Planner is an [nma.Agent] that asks another first, and the model where that
// one is stuck. If the model fails, the first answer stands.
type Planner struct {
	first  nma.Agent
	box    *toolbox.Box
	cfg    Config
	server string // host and port
	client *client
}

// New checks the config. It does not contact the endpoint.
func New(cfg Config, first nma.Agent, box *toolbox.Box) (*Planner, error) {
	base, err := url.Parse(cfg.URL)
	switch {
	case err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" || base.User != nil:
		return nil, errors.New("url must be like http://127.0.0.1:11434/v1, with any key in key-file")
	case cfg.Name == "":
		return nil, errors.New("name must say which model to ask")
	case cfg.MaxTokens < 0 || cfg.MaxSteps < 0 || cfg.Timeout < 0:
		return nil, errors.New("max-tokens, max-steps and timeout cannot be negative")
	}
	cfg.MaxTokens, cfg.MaxSteps, cfg.Timeout = cmp.Or(cfg.MaxTokens, 200_000), cmp.Or(cfg.MaxSteps, 16), cmp.Or(cfg.Timeout, 2*time.Minute)
	var key []byte
	if cfg.KeyFile != "" {
		if host, _ := netip.ParseAddr(base.Hostname()); base.Scheme == "http" && !host.IsLoopback() && base.Hostname() != "localhost" {
			return nil, fmt.Errorf("the key would reach %s in the clear: use https", base.Host)
		}
		if key, err = textfile.ReadFile(cfg.KeyFile, 16<<10); err != nil {
			return nil, err
		}
		if len(strings.Fields(string(key))) != 1 {
			return nil, fmt.Errorf("%s must hold the key and nothing else", cfg.KeyFile)
		}
	}
	if _, err := readRunbooks(cfg.Runbooks); err != nil {
		return nil, err
	}
	return &Planner{first, box, cfg, base.Host, newClient(base.JoinPath("chat/completions").String(), strings.TrimSpace(string(key)))}, nil
}

// Skills implements [nma.Agent].
func (p *Planner) Skills() []a2u.Skill { return p.first.Skills() }

// Think implements [nma.Agent].
func (p *Planner) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	first, err := p.first.Think(ctx, job)
	if err != nil || !p.unparsed(job, first) && !unexplained(first) {
		return first, err
	}
	second, err := p.consult(ctx, job, first)
	if err != nil {
		if _, err := job.Desk.HandOver(""); err != nil {
			return first, err
		}
		failure := redact.Text(fmt.Sprintf("The model %s did not help: %v.", p.cfg.Name, err))
		job.Desk.Note(nma.Finding{Action: "model", Target: p.cfg.Name, Observation: failure})
		if first.Question == "" {
			first.Summary += "\n" + failure
		}
		return first, nil
	}
	// A model may claim anything, so the reader is told whose words these are.
	switch {
	case second.Plan != nil:
		second.Summary = fmt.Sprintf("The model %s proposes: %s", p.cfg.Name, second.Summary)
	case second.Question == "":
		second.Summary = strings.TrimSpace(fmt.Sprintf("%s\nNothing was changed. The model %s says, unchecked: %s", first.Summary, p.cfg.Name, second.Summary))
		if second.Failed = second.Failed || first.Failed; first.Data != nil {
			second.Data = first.Data
		}
	}
	return second, nil
}

// unparsed reports whether the first agent did not understand some words. A name
// such as r9 that is no node's is for the requester to put right, not for a model to guess.
func (p *Planner) unparsed(job nma.Job, first nma.Outcome) bool {
	if first.Question == "" || job.Intent.NaturalLanguage == nil {
		return false
	}
	return !strings.ContainsAny(builtin.UnknownName(job, p.box.Domain.Known()), "0123456789")
}

// unexplained reports whether traffic is lost and the first agent found no cause.
func unexplained(first nma.Outcome) bool {
	var f builtin.Finding
	return first.Plan == nil && json.Unmarshal(first.Data, &f) == nil && !f.Healthy && len(f.Faults) == 0 && len(f.RuledOut) > 0
}

func (p *Planner) consult(ctx context.Context, job nma.Job, first nma.Outcome) (nma.Outcome, error) {
	query := strings.Join(job.Answers, " ")
	if s := job.Intent.Structured; s != nil {
		query += " " + s.Target + " " + string(s.Constraints)
	} else {
		query += " " + job.Intent.NaturalLanguage.Text
	}
	sources, err := retrieve(p.cfg.Runbooks, query+" "+first.Summary)
	if err != nil {
		return nma.Outcome{}, err
	}
	if job.Task, err = job.Desk.HandOver(Agent); err != nil {
		return nma.Outcome{}, err
	}
	session := p.box.Open(job, toolbox.Terms{
		Thinker: "model " + p.cfg.Name, Sources: sources, LeastRisk: icon.High,
		// A diagnosis that was only asked for has not failed, and must not become a change.
		ReadOnly: first.Question == "" && !first.Failed || endsInQuestion(job.Intent),
	})
	for _, s := range sources {
		session.Note(nma.Finding{Action: "retrieve", Target: s.Name, Observation: s.String()})
		if err := session.Record(toolbox.KindRetrieved, 0, s.Citation()); err != nil {
			return nma.Outcome{}, err
		}
	}
	c := conversation{Planner: p, session: session, task: job.Task, tokens: p.cfg.MaxTokens, time: p.cfg.Timeout}
	return c.run(ctx, cmp.Or(first.Question, first.Summary), sources)
}

func endsInQuestion(in a2u.Intent) bool {
	return in.NaturalLanguage != nil && strings.HasSuffix(strings.TrimSpace(in.NaturalLanguage.Text), "?")
}
