package rig

import (
	"os"
	"strings"
)

// hostTLS has the authorities of an RKE2 that is installed with the default data-dir.
const hostTLS = "/var/lib/rancher/rke2/server/tls"

// Host is this machine as a node, for stories that run against the RKE2 that is installed here. It can
// run commands, write files and reach its API server. It has no power switch, and is in no lab's network.
func Host() (Node, error) {
	name, err := os.Hostname()
	return Node{Name: strings.ToLower(name), isHost: true}, err
}
