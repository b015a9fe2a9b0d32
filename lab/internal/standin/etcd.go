package standin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

func (n *node) startEtcd(ctx context.Context) error {
	own, config := n.data("server/db/etcd/config.own"), n.data("server/db/etcd/config")
	if _, err := os.Stat(own); err != nil {
		if err := n.configureEtcd(ctx, own); err != nil {
			return err
		}
	}
	if err := n.addEtcdArgs(own, config); err != nil {
		return err
	}
	err := n.writePod(podSpec{
		name: "etcd", image: EtcdImage, args: []string{"--config-file=" + config},
		dirs:        []string{n.data("server/db/etcd"), n.tls("etcd")},
		credentials: []string{n.tls("etcd/server-client.crt"), n.tls("etcd/peer-server-client.crt")},
	})
	if err != nil {
		return err
	}
	return waitFor(ctx, "etcd", func() bool { return answers(n.etcdMetricsURL()+"/health", nil) && n.defragment(ctx) })
}

// defragment stalls this node's member for as long as it takes, and the API server's manifest waits for it.
func (n *node) defragment(ctx context.Context) (isDone bool) {
	if !n.defragmentsAtStart() {
		return true
	}
	log.Print("Defragmenting etcd database")
	return n.etcdctl(ctx, n.serverLoopback(), "--command-timeout=10m", "defrag").Run() == nil
}

func (n *node) etcdctl(ctx context.Context, host string, args ...string) *exec.Cmd {
	connection := []string{
		"--endpoints=" + httpsURL(host, "2379"),
		"--cacert=" + n.tls("etcd/server-ca.crt"), "--cert=" + n.tls("etcd/client.crt"), "--key=" + n.tls("etcd/client.key"),
	}
	return exec.CommandContext(ctx, "etcdctl", append(connection, args...)...)
}

// addEtcdArgs makes each item of etcd-arg a key of etcd's config file, typed by its look.
func (n *node) addEtcdArgs(own, config string) error {
	content, err := os.ReadFile(own)
	if err != nil {
		return err
	}
	lines := strings.SplitAfter(string(content), "\n")
	items := n.flags["etcd-arg"]
	if n.flags.on("etcd-expose-metrics") {
		exposed := "listen-metrics-urls=" + n.etcdMetricsURL() + ",http://" + net.JoinHostPort(n.ip, "2381")
		items = append([]string{exposed}, items...)
	}
	for _, item := range items {
		key, value, hasValue := strings.Cut(strings.TrimPrefix(item, "--"), "=")
		if hasValue {
			lines = slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, key+":") })
			lines = append(lines, key+": "+value+"\n")
		}
	}
	return writeFile(config, strings.Join(lines, ""), 0o600)
}

func (n *node) etcdMetricsURL() string {
	return "http://" + net.JoinHostPort(n.serverLoopback(), "2381")
}

var initialCluster = regexp.MustCompile(`ETCD_INITIAL_CLUSTER="([^"]+)"`)

// addMember returns etcd's initial-cluster with this node in it, or "" if it has no place yet.
func (n *node) addMember(ctx context.Context, host, peer string) string {
	etcdctl := func(args ...string) []byte {
		output, _ := n.etcdctl(ctx, host, args...).Output()
		return output
	}
	if match := initialCluster.FindSubmatch(etcdctl("member", "add", n.name, "--peer-urls="+peer)); match != nil {
		return string(match[1])
	}
	// An addition that timed out may have gone through. Then no other can, and a cluster of one has lost its quorum until this node starts.
	return membersWith(etcdctl("member", "list", "--write-out=json"), n.name, peer)
}

// membersWith turns a list of members into an initial-cluster, or "" if none has the peer URL. One that has never started has no name yet.
func membersWith(list []byte, name, peer string) string {
	var cluster struct {
		Members []struct {
			Name     string
			PeerURLs []string
		}
	}
	_ = json.Unmarshal(list, &cluster) // With no answer there are no members.
	var members []string
	for _, member := range cluster.Members {
		for _, url := range member.PeerURLs {
			if url == peer {
				member.Name = name
			}
			members = append(members, member.Name+"="+url)
		}
	}
	if !slices.Contains(members, name+"="+peer) {
		return ""
	}
	return strings.Join(members, ",")
}

// configureEtcd founds a cluster, or adds this node to the one that `server` names.
func (n *node) configureEtcd(ctx context.Context, config string) error {
	peer := httpsURL(n.ip, "2380")
	members, state := n.name+"="+peer, "new"
	if host := n.joinHost(); host != "" {
		state = "existing"
		err := waitFor(ctx, "a place in etcd", func() bool {
			members = n.addMember(ctx, host, peer)
			return members != ""
		})
		if err != nil {
			return err
		}
	}
	return errors.Join(
		writeFile(n.data("server/db/etcd/name"), n.name, 0o600),
		writeFile(config, fmt.Sprintf(`name: %[1]s
data-dir: %[2]s
listen-client-urls: %[8]s,%[3]s
advertise-client-urls: %[3]s
listen-peer-urls: %[4]s
initial-advertise-peer-urls: %[4]s
listen-metrics-urls: %[9]s
initial-cluster: %[5]s
initial-cluster-state: %[6]s
heartbeat-interval: 500
election-timeout: 5000
client-transport-security:
  {cert-file: %[7]s/server-client.crt, key-file: %[7]s/server-client.key, trusted-ca-file: %[7]s/server-ca.crt, client-cert-auth: true}
peer-transport-security:
  {cert-file: %[7]s/peer-server-client.crt, key-file: %[7]s/peer-server-client.key, trusted-ca-file: %[7]s/peer-ca.crt, client-cert-auth: true}
`, n.name, n.data("server/db/etcd"), httpsURL(n.ip, "2379"), peer, members, state, n.tls("etcd"),
			httpsURL(n.serverLoopback(), "2379"), n.etcdMetricsURL()), 0o600),
	)
}
