package prove

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
)

// Login is whom a token logs in as, or else why it does not.
type Login struct {
	User    *authenticationv1.UserInfo
	Refusal *authn.Refusal
}

// TryToken asks this node's API server about someone's real token.
func TryToken(ctx context.Context, node *observe.Node, client *kube.Client, token string) (Login, error) {
	return tryToken(ctx, onLiveNode(Subject{Node: node, client: client}), token)
}

func tryToken(ctx context.Context, s Subject, token string) (Login, error) {
	if err := staysOutOfLog(s); err != nil {
		return Login{}, fmt.Errorf("the token was not sent: %w", err)
	}
	review, err := s.client.Local().ReviewToken(ctx, token)
	if err != nil {
		return Login{}, err
	}
	if review.Authenticated {
		return Login{User: &review.User}, nil
	}
	refusal := authn.Explain(review.Error)
	claims, err := authn.ClaimsOf(token)
	switch {
	case err != nil:
		refusal = authn.Refusal{Cause: authn.NotAJWT, Words: err.Error()}
	case refusal.Cause == authn.UnknownIssuer:
		refusal.Words = fmt.Sprintf("the token is from %q", claims.Issuer)
		for _, issuer := range s.issuers() {
			refusal.Words += fmt.Sprintf("; the policy has %q", issuer.URL)
		}
	case refusal.Cause == authn.NoDiscovery:
		issuer := authn.Issuer{URL: claims.Issuer}
		if i := slices.IndexFunc(s.issuers(), func(ours authn.Issuer) bool { return ours.URL == issuer.URL }); i >= 0 {
			issuer = s.issuers()[i]
		}
		logged, _ := s.explainDiscovery(issuer, false)
		refusal = cmp.Or(logged, refusal)
	}
	return Login{Refusal: &refusal}, nil
}

// staysOutOfLog goes by the audit policy that is loaded, since the API server does not read an edit of it.
func staysOutOfLog(s Subject) error {
	if s.Manifest.Flags.Last(audit.FlagPolicyFile).Value == "" {
		return nil
	}
	data, err := loadedPolicy(s)
	if err != nil {
		return fmt.Errorf("%w, so it may log the token; run `rke2-steward restart`", err)
	}
	if (trail{Subject: s, policy: audit.ParsePolicy(data)}).ruleFor(audit.TokenReview).LogsBody() {
		return errors.New("the audit policy would put it in the log; see `rke2-steward check`")
	}
	return nil
}
