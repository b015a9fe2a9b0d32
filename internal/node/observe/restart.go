package observe

import "github.com/rke2-steward/rke2-steward/internal/policy/restart"

// RestartInForce is the restart section that the steward has taken on, or nil if it has taken on none.
func (n *Node) RestartInForce() *restart.Rules {
	if n.State.Released() {
		return nil
	}
	return n.State.Restart
}

// Restart is the restart section that applies now: the file's, as far as it allows no more than the one in force.
func (n *Node) Restart() restart.Rules {
	inForce := n.RestartInForce()
	switch {
	case n.Policy != nil && inForce != nil:
		return n.Policy.Restart.Under(*inForce)
	case n.Policy != nil:
		return n.Policy.Restart
	case inForce != nil:
		return *inForce
	}
	return restart.Default()
}

// HasNewRestart reports whether the file has another restart section than the one in force.
func (n *Node) HasNewRestart() bool {
	inForce := n.RestartInForce()
	return n.Policy != nil && !n.State.Released() && (inForce == nil || !inForce.Equal(n.Policy.Restart))
}

// RestartLoosening says in what the file's restart section allows more than the one in force, or is "".
func (n *Node) RestartLoosening() string {
	if !n.HasNewRestart() || n.RestartInForce() == nil {
		return ""
	}
	return n.Policy.Restart.Loosening(*n.RestartInForce())
}
