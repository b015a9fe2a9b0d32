package kube

import (
	"context"
	"regexp"
	"strconv"
	"time"
)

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
