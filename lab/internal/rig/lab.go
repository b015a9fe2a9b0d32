// Package rig boots lab nodes: Debian containers with real systemd,
// containerd, kubelet, etcd and kube-apiserver, and a stand-in for rke2.
//
// Every process of a lab lives under one cgroup, and every mount and network
// device in a namespace that those processes hold. Ending the cgroup therefore
// removes the whole lab, whatever state a crash left it in.
package rig

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/pki"
	"github.com/rke2-steward/rke2-steward/lab/internal/standin"
)

// Lab is a named set of nodes. Labs with different names do not meet.
type Lab struct {
	Name     string
	Progress io.Writer
}

// Options say what Up boots.
type Options struct {
	Servers, Workers int
	Kubernetes       string            // a minor, such as 1.34
	ConfigOf         map[string]string // added to one node's config.yaml
	Config           string            // added to every node's config.yaml
	Files            map[string]string // put on every node before it boots
	NoSteward        bool              // leave the package out
	Unstarted        []string          // nodes that stop short of RKE2's first start
	IPv6             bool              // give the nodes no IPv4 address but loopback
	QuickPoll        bool              // have the stand-in look at its pods every 3 s, and not every 20 s as RKE2 does
	CgroupV2         bool              // show the nodes only the unified hierarchy, also on a hybrid host
}

func (l Lab) dir(elem ...string) string {
	return cacheDir(append([]string{"labs", l.Name}, elem...)...)
}

func (l Lab) cgroup() cgroup { return cgroup("rke2-steward-lab-" + l.Name) }

func (l Lab) say(format string, args ...any) { fmt.Fprintf(l.Progress, "lab: "+format+"\n", args...) }

// Node returns a node by name, such as server-1.
func (l Lab) Node(name string) Node { return Node{lab: l, Name: name} }

// Up installs what the lab needs, boots the nodes and waits until each has joined.
func (l Lab) Up(ctx context.Context, options Options) error {
	if os.Geteuid() != 0 {
		return errors.New("the lab boots containers, which needs root")
	}
	if len(l.cgroup().processes()) > 0 {
		return errors.New("the lab is up already; take it down first")
	}
	if err := l.Down(); err != nil {
		return err
	}
	parts, err := l.prepare(ctx, options)
	if err != nil {
		return err
	}
	if err := l.writeSecrets(); err != nil {
		return err
	}
	members := membersOf(options)
	if err := l.wire(ctx, members); err != nil {
		return err
	}
	for _, member := range members {
		l.say("booting %s", member.name)
		if err := l.Node(member.name).create(ctx, member, members, parts, options); err != nil {
			return fmt.Errorf("%s: %w", member.name, err)
		}
	}
	return nil
}

// Down ends every process of the lab and deletes its disks. Downloads stay cached.
func (l Lab) Down() error {
	if err := l.cgroup().destroy(); err != nil {
		return err
	}
	return os.RemoveAll(l.dir())
}

type member struct{ name, address, role string }

func (m member) isIPv6() bool { return strings.HasPrefix(m.address, subnetV6) }

func membersOf(options Options) []member {
	prefix := subnet
	if options.IPv6 {
		prefix = subnetV6
	}
	var members []member
	for i := 1; i <= options.Servers; i++ {
		members = append(members, member{fmt.Sprint("server-", i), fmt.Sprint(prefix, 10+i), "server"})
	}
	for i := 1; i <= options.Workers; i++ {
		members = append(members, member{fmt.Sprint("worker-", i), fmt.Sprint(prefix, 100+i), "agent"})
	}
	return members
}

// writeSecrets makes what real nodes get from the first server when they join.
func (l Lab) writeSecrets() error {
	for _, name := range standin.Authorities {
		if err := pki.NewCA(l.dir("bootstrap", name)); err != nil {
			return err
		}
	}
	key := base64.StdEncoding.EncodeToString([]byte(rand.Text()[:16]))
	return os.WriteFile(l.dir("bootstrap/encryption-config.json"), fmt.Appendf(nil,
		`{"kind":"EncryptionConfiguration","apiVersion":"apiserver.config.k8s.io/v1","resources":[{"resources":["secrets"],`+
			`"providers":[{"aescbc":{"keys":[{"name":"aescbckey","secret":%q}]}},{"identity":{}}]}]}`, key), 0o600)
}

// output runs a command, and puts what it printed into the error if it fails.
func output(command *exec.Cmd) (string, error) {
	printed, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", strings.Join(command.Args, " "), err, printed)
	}
	return string(printed), err
}

func run(ctx context.Context, program string, args ...string) error {
	_, err := output(exec.CommandContext(ctx, program, args...))
	return err
}

// Until calls try until it succeeds, and returns its last error once the time is up.
// It asks less often as the wait goes on, since most tries start a program and many labs share the machine.
func Until(ctx context.Context, limit time.Duration, try func() error) error {
	const shortest, longest = 300 * time.Millisecond, 2 * time.Second
	began := time.Now()
	pause := func() time.Duration { return min(shortest+time.Since(began)/4, longest) }
	return repeat(ctx, pause, limit, try)
}

// Every is Until with a pause of the caller's choosing.
func Every(ctx context.Context, pause, limit time.Duration, try func() error) error {
	return repeat(ctx, func() time.Duration { return pause }, limit, try)
}

func repeat(ctx context.Context, pause func() time.Duration, limit time.Duration, try func() error) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("still so after %s: %w", time.Since(began).Round(time.Second), err)
		case <-time.After(pause()):
		}
	}
}
