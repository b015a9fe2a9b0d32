package prove

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/auditing"
)

// trail is the auditing of the API server that runs.
type trail struct {
	Subject
	policy audit.Policy
	// log is the file on the node that the events go to.
	log string
	// isOurs says that the steward's policy has set it up.
	isOurs bool
	// isBatched says that an event may be written long after its request.
	isBatched bool
}

// trailOf fails if there is no auditing that could be tested from the node.
func trailOf(s Subject) (trail, error) {
	flags := s.Manifest.Flags
	data := auditing.Policy(s.runningFile)
	t := trail{Subject: s, log: flags.Last(audit.FlagPath).Value, isOurs: data != nil, isBatched: flags.Last(audit.FlagMode).Value == "batch"}
	if !t.isOurs {
		var err error
		if data, err = loadedPolicy(s); err != nil {
			return t, err
		}
	}
	t.policy = audit.ParsePolicy(data)
	switch t.log {
	case "":
		return t, errors.New("the API server writes no audit log on this node")
	case audit.StandardOutput:
		t.log = s.apiServerLog()
	}
	return t, nil
}

func loadedPolicy(s Subject) ([]byte, error) {
	path := s.Manifest.Flags.Last(audit.FlagPolicyFile).Value
	if path == "" {
		return nil, errors.New("the API server has no audit policy")
	}
	file := s.APIServer(s.Config).Read(path)
	process, err := s.target.ProcessOf(rke2.KubeAPIServer)
	if file.Err != nil || err != nil || file.Changed.After(process.Started) {
		return nil, fmt.Errorf("%s is not known to be as the API server has loaded it", path)
	}
	return file.Data, nil
}

// canary is a request that stores nothing, and whose event can be found by its id.
type canary struct {
	name    string
	request audit.Request
	send    func(context.Context, *kube.Client) error
	// secret, if set, is sent in the request and must not be logged.
	secret string
	// pod, if set, is the test pod that the request offers.
	pod *probe

	id     string
	rule   audit.Rule
	reply  error
	events []audit.Event
}

// reading is a canary that gets a path.
func reading(path string, request audit.Request) *canary {
	send := func(ctx context.Context, client *kube.Client) error { return client.Touch(ctx, path) }
	return &canary{name: "GET " + path, request: request, send: send}
}

// last is the event that tells most, or the zero Event.
func (c *canary) last() audit.Event {
	if len(c.events) == 0 {
		return audit.Event{}
	}
	return c.events[len(c.events)-1]
}

func (c *canary) wasAnswered() bool { return c.reply == nil || kube.Answered(c.reply) }

func (c *canary) isAwaited() bool {
	switch {
	case !c.wasAnswered() || !c.rule.Logs():
		return false
	case c.rule.OnCompletion() == audit.None || c.last().Line != nil && c.last().ID == "":
		return len(c.events) == 0
	}
	return !slices.ContainsFunc(c.events, audit.Event.Completes)
}

// ruleFor is the rule that decides on a request of the steward's.
func (t trail) ruleFor(request audit.Request) audit.Rule {
	request.User, request.Groups = t.client.User(), t.client.Groups()
	return t.policy.RuleFor(request)
}

// run sends the canaries in their order, and gives each the events that come to be in the log.
func (t trail) run(ctx context.Context, canaries []*canary) error {
	log, err := t.target.FollowLog(t.log)
	if err != nil {
		return err
	}
	defer log.Close()
	mark := kube.Manager + "-" + rand.Text()
	for i, one := range canaries {
		one.id, one.rule = fmt.Sprintf("%s-%02d", mark, i), t.ruleFor(one.request)
		one.reply = one.send(ctx, t.client.Local().WithAuditID(one.id))
	}

	// An event is written within milliseconds of its answer.
	const patience, pause = 5 * time.Second, 20 * time.Millisecond
	ctx, cancel := t.target.WithTimeout(ctx, patience)
	defer cancel()
	for {
		events, err := log.Next(mark)
		for _, event := range events {
			if i := slices.IndexFunc(canaries, func(one *canary) bool { return bytes.Contains(event.Line, []byte(one.id)) }); i >= 0 {
				canaries[i].events = append(canaries[i].events, event)
			}
		}
		if err != nil || ctx.Err() != nil || !slices.ContainsFunc(canaries, (*canary).isAwaited) {
			return err
		}
		t.target.Clock.Sleep(ctx, pause)
	}
}
