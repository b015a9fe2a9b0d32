package prove

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/signon"
)

// refusesAnonymous is tested on demand also where it is only RKE2's default.
func refusesAnonymous(ctx context.Context, s Subject) Verdict {
	isOurs := signon.Config(s.runningFile) != nil
	switch {
	case isOurs:
	case !s.OnDemand:
		return passed()
	case !s.Manifest.Flags.Last(authn.FlagAnonymous).IsOff():
		return notTested("anonymous requests, since the API server is not told to refuse them all")
	}
	nobody := s.client.Local().Anonymous()
	defer nobody.Close()
	err := nobody.Touch(ctx, "/version")
	found := verdict(Wrong, "an anonymous request is not refused with 401, and gets: %s", replyOf(err))
	if apierrors.IsUnauthorized(err) {
		found = passed("an anonymous request is refused with 401")
	} else if err != nil && !kube.Answered(err) {
		found = verdict(Pending, "%v", err)
	}
	return found.of(Exchange{
		Topic: OfAuthentication, Sent: "GET /version with no credentials", Received: replyOf(err), Controls: []Control{cisNoAnonymous, stigNoAnonymous},
	})
}

// IssuerState is what a canary token has shown of one issuer.
type IssuerState struct {
	URL string `json:"url"`
	// Refusal is why its tokens would not log in. It is nil if the canary failed only for its signature.
	Refusal *authn.Refusal `json:"refusal,omitempty"`

	issuer authn.Issuer
	reply  string
	// isStarting says that the API server has neither finished its discovery nor failed at it.
	isStarting bool
}

// isKnown reports whether the canary has shown that the issuer works, or that it does not.
func (i IssuerState) isKnown() bool {
	return i.Refusal == nil || !i.isStarting && i.Refusal.Cause != authn.Unexplained
}

// Doubt puts a refusal in words.
func (i IssuerState) Doubt() Doubt {
	return Doubt{Topic: OfAuthentication, Cause: fmt.Sprintf("for %s, %s", i.URL, i.Refusal.Says()), Detail: i.Refusal.Words, Fix: i.Refusal.Fix()}
}

// issuersWork has the API server try each issuer of the policy, with its own network and trust.
func issuersWork(ctx context.Context, s Subject) Verdict {
	states := tryIssuers(ctx, s)
	if len(states) == 0 {
		return notTested("single sign-on, since the policy has no authentication section")
	}
	all := notTested("the issuers' keys and the mapping of claims to users and groups, which take a real token; see `rke2-steward test-token`")
	for _, state := range states {
		all.add(judgeIssuer(s, state).of(Exchange{
			Topic: OfAuthentication, Received: state.reply, Controls: []Control{cisNoClientCerts},
			Sent: fmt.Sprintf("a TokenReview of a token of %s for %q, with a false signature", state.URL, state.issuer.Audience),
		}))
	}
	return all
}

func judgeIssuer(s Subject, state IssuerState) Verdict {
	isNew := s.brings(func(deployment deploy.Deployment) bool {
		return slices.Contains(authn.Issuers(signon.Config(deployment.File)), state.issuer)
	})
	switch {
	case state.Refusal == nil:
		return passed(fmt.Sprintf("the API server reaches and trusts %s, and takes the audience %q", state.URL, state.issuer.Audience))
	case state.isStarting && isNew:
		return verdict(Pending, "the API server is still looking up %s", state.URL)
	case !state.isKnown():
		return doubtful(state.Doubt())
	}
	return s.fault(state.Doubt(), isNew)
}

// issuers are those of the revision that the API server runs.
func (s Subject) issuers() []authn.Issuer { return authn.Issuers(signon.Config(s.runningFile)) }

// tryIssuers tries all at once, since each that hangs takes its time.
func tryIssuers(ctx context.Context, s Subject) []IssuerState {
	issuers := s.issuers()
	states := make([]IssuerState, len(issuers))
	// Only one goroutine may look for processes. A server that is not found counts as started long ago.
	server, _ := s.target.ProcessOf(rke2.KubeAPIServer)
	var group sync.WaitGroup
	for i, issuer := range issuers {
		group.Go(func() { states[i] = tryIssuer(ctx, s, issuer, server, len(issuers) == 1) })
	}
	group.Wait()
	return states
}

func tryIssuer(ctx context.Context, s Subject, issuer authn.Issuer, server rke2.Process, isOnlyIssuer bool) IssuerState {
	const patience = 5 * time.Second
	const firstDiscovery = 45 * time.Second // it may come after 10 s, and wait 30 s for an answer
	ctx, cancel := s.target.WithTimeout(ctx, patience)
	defer cancel()
	review, err := s.client.Local().ReviewToken(ctx, authn.Canary(issuer, s.target.Clock.Now()))
	state := IssuerState{URL: issuer.URL, issuer: issuer, reply: "not authenticated: " + review.Error}
	refusal := authn.Explain(review.Error)
	switch {
	case err != nil && ctx.Err() != nil:
		// The API server answers at once unless it waits for the issuer's keys.
		state.reply, refusal = replyOf(err), authn.Refusal{Cause: authn.Unreachable, Words: "no answer to a token within " + patience.String()}
	case err != nil:
		state.reply, refusal = replyOf(err), authn.Refusal{Cause: authn.Unexplained, Words: err.Error()}
	case review.Authenticated:
		state.reply = "authenticated as " + review.User.Username
		refusal = authn.Refusal{Cause: authn.Unexplained, Words: "some other authenticator takes a token with a false signature"}
	case refusal.Cause == authn.BadSignature:
		return state
	case refusal.Cause == authn.NoDiscovery:
		logged, isLogged := s.explainDiscovery(issuer, isOnlyIssuer)
		refusal = cmp.Or(logged, refusal)
		state.isStarting = !isLogged && s.target.Clock.Now().Sub(server.Started).Abs() < firstDiscovery
	}
	refusal.Words = s.Redact(refusal.Words)
	state.Refusal = &refusal
	return state
}

// explainDiscovery reads the cause in the API server's log, which is the only place that has it.
func (s Subject) explainDiscovery(issuer authn.Issuer, isOnlyIssuer bool) (refusal authn.Refusal, isLogged bool) {
	log, _ := errorOutput(s.tail(s.apiServerLog()), time.Time{})
	return authn.ExplainDiscovery(log, issuer, isOnlyIssuer)
}
