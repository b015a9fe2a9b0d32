package kube

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var failedCheck = regexp.MustCompile(`\[-\]([\w/.-]+)`)

// Ready asks /readyz, and names the checks that fail.
func (c *Client) Ready(ctx context.Context) error {
	err := c.Touch(ctx, "/readyz")
	if err == nil {
		return nil
	}
	if failed := failedCheck.FindStringSubmatch(err.Error()); failed != nil {
		return fmt.Errorf("the API server at %s is not ready: %s", c.servers[0], failed[1])
	}
	return err
}

// ServerReady asks another server's own /readyz.
func (c *Client) ServerReady(ctx context.Context, server Node) error {
	return c.at(server.Endpoint()).Ready(ctx)
}

// StartTime asks the process that answers when it started.
func (c *Client) StartTime(ctx context.Context) (time.Time, error) {
	var text string
	var found bool
	err := c.scanMetrics(ctx, func(line string) bool {
		text, found = strings.CutPrefix(line, "process_start_time_seconds ")
		return !found
	})
	if !found {
		return time.Time{}, cmp.Or(err, errors.New("the API server's metrics have no start time"))
	}
	seconds, err := strconv.ParseFloat(text, 64)
	return time.UnixMilli(int64(seconds * 1000)), err
}

// scanMetrics reads them a line at a time, since they run to megabytes, for as long as visit returns true.
func (c *Client) scanMetrics(ctx context.Context, visit func(line string) bool) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := c.stream(ctx, call{path: "/metrics", accept: "text/plain"})
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		if !visit(lines.Text()) {
			break
		}
	}
	return lines.Err()
}

// Reloads is what an API server's metrics say of one config file that it watches.
type Reloads struct {
	// Hash is the SHA-256 of the content that it has loaded. Only Kubernetes 1.34 and later tell.
	Hash              string
	Succeeded, Failed time.Time
}

var reloadMetric = regexp.MustCompile(
	`^apiserver_(\w+)_config_controller_(?:last_config_info|automatic_reload_last_timestamp_seconds)\{.*\b(?:hash="sha256:|status=")(\w+)"\} (\S+)$`)

// Reloads asks the API server about its authentication-config and authorization-config, and answers by those flags.
func (c *Client) Reloads(ctx context.Context) (map[string]Reloads, error) {
	byFlag := map[string]Reloads{}
	err := c.scanMetrics(ctx, func(line string) bool {
		addReload(byFlag, line)
		return true
	})
	return byFlag, err
}

func addReload(byFlag map[string]Reloads, line string) {
	match := reloadMetric.FindStringSubmatch(line)
	if match == nil {
		return
	}
	flag, label := match[1]+"-config", match[2]
	seconds, _ := strconv.ParseFloat(match[3], 64)
	reloads := byFlag[flag]
	switch moment := time.UnixMilli(int64(seconds * 1000)); label {
	case "success":
		reloads.Succeeded = moment
	case "failure":
		reloads.Failed = moment
	default:
		reloads.Hash = label
	}
	byFlag[flag] = reloads
}

// Term is how long the leader of a component has held its Lease, by the leader's own clock.
type Term struct{ Began, Renewed time.Time }

// Term reads a component's Lease.
func (c *Client) Term(ctx context.Context, namespace, name string) (Term, error) {
	type lease struct {
		Spec struct{ AcquireTime, RenewTime time.Time }
	}
	found, err := get[lease](ctx, c, call{path: "/apis/coordination.k8s.io/v1/namespaces/" + namespace + "/leases/" + name})
	return Term{Began: found.Spec.AcquireTime, Renewed: found.Spec.RenewTime}, err
}

// TouchLog reads one byte of a pod's log, which the API server has to get from the kubelet.
func (c *Client) TouchLog(ctx context.Context, namespace, pod string) error {
	query := url.Values{"tailLines": {"1"}, "limitBytes": {"1"}}
	return c.send(ctx, call{verb: http.MethodGet, path: "/api/v1/namespaces/" + namespace + "/pods/" + pod + "/log", query: query})
}
