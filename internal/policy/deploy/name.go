package deploy

// NameOf is the one name that people see for what a node runs. A block that was only found on the disk has no policy.
func NameOf(policy PolicyDigest, revision Revision) string {
	switch {
	case policy != "":
		return "policy " + string(policy)
	case revision != "":
		return "revision " + revision.Name()
	}
	return "RKE2's own config"
}

// Name is NameOf for a deployment.
func (d Deployment) Name() string { return NameOf(d.Policy, d.Revision) }
