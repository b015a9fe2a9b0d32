package kube

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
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
