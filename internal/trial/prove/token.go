package prove

import (
	"context"
	"errors"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Login is whom a token logs in as, or else why it does not.
type Login struct {
	User    *authenticationv1.UserInfo
	Refusal *authn.Refusal
}

// TryToken asks this node's API server about someone's real token.
func TryToken(ctx context.Context, node *observe.Node, client *kube.Client, token string) (Login, error) {
	if err := staysOutOfLog(node, client); err != nil {
		return Login{}, fmt.Errorf("the token was not sent: %w", err)
	}
	review, err := client.Local().ReviewToken(ctx, token)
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
		for _, issuer := range authn.Issuers(ownFile(node, deploy.AuthenticationFile)) {
			refusal.Words += fmt.Sprintf("; the policy has %q", issuer.URL)
		}
	case refusal.Cause == authn.NoDiscovery:
		refusal, _ = issuerTrial{node: node}.explainDiscovery(issuerNamed(node, claims.Issuer), refusal)
	}
	return Login{Refusal: &refusal}, nil
}

func issuerNamed(node *observe.Node, url string) authn.Issuer {
	for _, issuer := range authn.Issuers(ownFile(node, deploy.AuthenticationFile)) {
		if issuer.URL == url {
			return issuer
		}
	}
	return authn.Issuer{URL: url}
}

// staysOutOfLog goes by the audit policy that is loaded, since the API server does not read an edit of it.
func staysOutOfLog(node *observe.Node, client *kube.Client) error {
	if node.Manifest.Flags.Last(audit.FlagPolicyFile).Value == "" {
		return nil
	}
	data, err := loadedPolicy(node)
	if err != nil {
		return fmt.Errorf("%w, so it may log the token; run `rke2-steward restart`", err)
	}
	if (trail{policy: audit.ParsePolicy(data)}).ruleFor(client, audit.TokenReview).LogsBody() {
		return errors.New("the audit policy would put it in the log; see `rke2-steward check`")
	}
	return nil
}
