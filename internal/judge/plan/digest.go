package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// InputsDigest covers the policy, the release, the revision and the operator's files.
func InputsDigest(node *observe.Node, to deploy.Deployment) deploy.InputsDigest {
	return digestWithFiles(node.Snapshot, to, fmt.Sprintln(node.PolicyDigest(), node.Version, to.Revision))
}

// digestWithFiles does not depend on which block is on the disk, and so stays the same through the commit.
func digestWithFiles(node *rke2.Snapshot, to deploy.Deployment, head string) deploy.InputsDigest {
	named := node.NamedFilesWith(to.Settings).Paths(rke2.Settings, rke2.Credentials)
	return digest(node, head, slices.Concat(node.ConfigFiles(), named))
}

// rehearsalInputs also covers what RKE2's unit adds to its config, and the certificates and keys that a start would read anew.
func rehearsalInputs(node *observe.Node, p *Plan) deploy.InputsDigest {
	// While a policy is held, the files on the disk still say what it was rehearsed with.
	if p.Held != "" && !p.Restart && node.Policy != nil && node.State.Rehearsal.Inputs != "" {
		return Make(node, Request{Ask: store.Ask{Kind: store.Apply, By: store.Daemon, Retry: true}}).RehearsalInputs
	}
	const method = "twin" // A verdict that an earlier release has stored was reached without one.
	head := fmt.Sprintln(method, p.Inputs)
	for _, rule := range p.RulesToTry {
		head += fmt.Sprintln(rule.Digest())
	}
	return componentsDigest(p.After, head)
}

func componentsDigest(after *rke2.Snapshot, head string) deploy.InputsDigest {
	for _, component := range after.Components() {
		head += fmt.Sprintln(after.Config.Texts(component.ArgKey), after.Config.Texts(component.MountKey()), after.Config.Texts(component.EnvKey()))
	}
	if after.Role.HasAPIServer() {
		head += fmt.Sprintln(after.APIServer(after.Config).Flags.Args())
	}
	return digest(after, head, append(after.NamedFiles().Paths(rke2.Renewed), after.Base.EncryptionConfig()))
}

func digest(node *rke2.Snapshot, head string, paths []string) deploy.InputsDigest {
	hash := sha256.New()
	fmt.Fprint(hash, head)
	for _, path := range paths {
		if data := node.OperatorsPart(path); data != nil {
			fmt.Fprintf(hash, "%q %d\n%s", path, len(data), data)
		}
	}
	return deploy.InputsDigest(hex.EncodeToString(hash.Sum(nil)[:12]))
}
