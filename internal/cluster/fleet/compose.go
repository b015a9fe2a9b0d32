package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Compose completes a request as a person has typed it, from the files and the history of the server that they are on.
func Compose(node *observe.Node, ask store.Ask, patience time.Duration) (store.Request, error) {
	request := store.Request{Kind: ask.Kind, By: ask.By, Revision: ask.Revision, Accept: ask.Accept, Retry: ask.Retry}
	request.ID, request.Server = store.RequestID(newName()), node.Name
	request.Made, request.Expires = node.Now, node.Now.Add(patience)
	request.Policy = node.PolicyDigest()
	inForce := pending.InForce(node.Run)
	switch {
	case request.Kind == store.Restart:
	case request.Kind == store.Apply && request.Policy == "":
		return request, fmt.Errorf("this server has no valid %s, so there is no policy to ask for; see `rke2-steward check`", policy.Path)
	case request.Kind == store.Apply:
	case request.Revision == deploy.NoRevision:
		request.Policy = ""
	case request.Revision != "":
		goal, err := plan.Named(node.State, inForce, request.Revision)
		request.Policy, request.Revision = goal.Policy, goal.Revision.Name()
		return request, err
	default:
		// The file says which policy is being rolled out, even if this server's turn has not come yet.
		request.Policy = cmp.Or(request.Policy, inForce.Policy)
		if request.Policy == "" {
			return request, errors.New("this server has no policy to leave; name a revision, or `none`")
		}
	}
	return request, nil
}

// Describe says what a request asks of each node.
func Describe(request store.Request) string {
	switch {
	case request.Kind == store.Restart:
		return "restart RKE2"
	case request.Kind == store.Apply && request.Accept:
		return fmt.Sprintf("accept and apply policy %s", request.Policy)
	case request.Kind == store.Apply:
		return fmt.Sprintf("apply policy %s", request.Policy)
	case request.Revision == "":
		return fmt.Sprintf("go back from policy %s", request.Policy)
	case request.Revision == deploy.NoRevision:
		return "take the steward's block out"
	}
	return fmt.Sprintf("go back to policy %s", request.Policy)
}
