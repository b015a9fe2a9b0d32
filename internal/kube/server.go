package kube

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var failedCheck = regexp.MustCompile(`\[-\]([\w/.-]+)`)

// Ready asks /readyz, and names the checks that fail.
func (c *Client) Ready(ctx context.Context) error {
	err := c.send(ctx, call{verb: http.MethodGet, path: "/readyz"})
	if err == nil {
		return nil
	}
	if failed := failedCheck.FindStringSubmatch(err.Error()); failed != nil {
		return fmt.Errorf("the API server at %s is not ready: %s", c.servers[0], failed[1])
	}
	return err
}

// StartTime asks the process that answers when it started.
func (c *Client) StartTime(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := c.stream(ctx, call{path: "/metrics", accept: "text/plain"})
	if err != nil {
		return time.Time{}, err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		if text, found := strings.CutPrefix(lines.Text(), "process_start_time_seconds "); found {
			seconds, err := strconv.ParseFloat(text, 64)
			return time.UnixMilli(int64(seconds * 1000)), err
		}
	}
	return time.Time{}, errors.Join(errors.New("the API server's metrics have no start time"), lines.Err())
}

// DryRun offers a pod that is never stored. It returns the pod as admitted, and the server's warnings.
func (c *Client) DryRun(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, []string, error) {
	var admitted corev1.Pod
	warnings, err := c.do(ctx, call{
		verb: http.MethodPost, path: "/api/v1/namespaces/" + pod.Namespace + "/pods", query: url.Values{"dryRun": {"All"}}, body: pod,
	}, &admitted)
	return &admitted, warnings, err
}

// Announce records an Event on a Node.
func (c *Client) Announce(ctx context.Context, node Node, reason, message string, warning bool) error {
	event := corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: node.Name + "."},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Source:         corev1.EventSource{Component: Manager, Host: node.Name},
		Type:           corev1.EventTypeNormal, Reason: reason, Message: message,
		Count: 1, FirstTimestamp: metav1.Now(), LastTimestamp: metav1.Now(),
	}
	if warning {
		event.Type = corev1.EventTypeWarning
	}
	return c.send(ctx, call{verb: http.MethodPost, path: "/api/v1/namespaces/default/events", body: event})
}
