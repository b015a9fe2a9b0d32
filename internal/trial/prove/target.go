package prove

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/etcd"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/systemd"
)

// Target is all that the exercises touch beyond the observed node. Only this file reaches the machine.
type Target struct {
	Dial      func(*observe.Node) (*kube.Client, error)
	ProcessOf func(rke2.Program) (rke2.Process, error)
	HasRival  func(apiServer rke2.Process) bool
	HostsOf   func(rke2.Process, rke2.Endpoint) []string
	Healthz   func(ctx context.Context, url string) error

	// Files has the logs, and what RKE2 generates. PodLogs lists a pod's logs in Files, one for each start of its container.
	Files     hostfs.Reader
	PodLogs   func(rke2.Program, rke2.Manifest) []string
	Journal   func(ctx context.Context, unit string) []string
	FollowLog func(auditLog string) (*audit.Follower, error)
	DiskOf    func(auditLog string) (free, usedByLog int64, err error)

	AskEtcd        func(context.Context, *observe.Node) (etcd.Health, error)
	CanJoin        func(context.Context, *observe.Node) error
	WantsKubeProxy func(context.Context, *observe.Node) (bool, error)
	Importing      func() (archive string)

	Clock       clock.Clock
	WithTimeout func(context.Context, time.Duration) (context.Context, context.CancelFunc)
}

// onLiveNode gives a subject the machine that the steward runs on as its target.
func onLiveNode(s Subject) Subject {
	s.target = Target{
		Dial: observe.Dial, ProcessOf: s.ProcessOf, HasRival: s.HasRival, HostsOf: rke2.Sockets{}.HostsOf, Healthz: healthz,
		Files: s.FS, PodLogs: podLogs, Journal: systemd.LastWords, FollowLog: audit.Follow, DiskOf: diskOf,
		AskEtcd: observe.AskEtcd, CanJoin: observe.CanJoin, WantsKubeProxy: observe.ServersWantKubeProxy, Importing: s.Importing,
		Clock: clock.System{}, WithTimeout: context.WithTimeout,
	}
	return s
}

// twinTarget has only what the exercises of a TwinProof touch.
func twinTarget(twin Twin) Target {
	return Target{
		// The twin has just read its files.
		ProcessOf:   func(rke2.Program) (rke2.Process, error) { return rke2.Process{Started: time.Now()}, nil },
		FollowLog:   func(log string) (*audit.Follower, error) { return audit.Follow(twin.Root + log) },
		DiskOf:      func(log string) (int64, int64, error) { return diskOf(twin.Root + log) },
		Clock:       clock.System{},
		WithTimeout: context.WithTimeout,
	}
}

func podLogs(name rke2.Program, manifest rke2.Manifest) []string {
	logs, _ := filepath.Glob(fmt.Sprintf("/var/log/pods/kube-system_%s-*_%s/*/*.log", name, manifest.UID))
	return logs
}

// diskOf adds up a log and its rotated files, which have a time before the extension.
func diskOf(log string) (free, usedByLog int64, err error) {
	dir, name := filepath.Dir(log), filepath.Base(log)
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		isOfLog := entry.Name() == name || strings.HasPrefix(entry.Name(), stem+"-")
		if info, err := entry.Info(); err == nil && isOfLog {
			usedByLog += info.Size()
		}
	}
	var disk unix.Statfs_t
	err = unix.Statfs(dir, &disk)
	// The API server runs as root, which may also use the blocks that are reserved.
	return int64(disk.Bfree) * disk.Bsize, usedByLog, err
}

func healthz(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	// These components may make up their own certificates. Like the kubelet's probe, this one sends no credentials.
	anyCertificate := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // see above
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: anyCertificate}}
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	defer response.Body.Close()
	// An operator may have closed the path to anonymous callers. Then an answer is all there is to go by.
	isClosed := response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden
	if response.StatusCode != http.StatusOK && !isClosed {
		return errors.New(response.Status)
	}
	return nil
}
