package prove

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func inUse(ctx context.Context, s Subject, files rke2.NamedFiles) []string {
	reloads := sync.OnceValue(func() map[string]kube.Reloads { return reloadsOf(ctx, s) })
	var paths []string
	for _, named := range files {
		file := s.Files.Read(named.Path)
		process, err := s.target.ProcessOf(named.Pod)
		hasStartedSince := err == nil && process.Started.After(file.Changed)
		if hasStartedSince || named.MayBeReloaded() && hasLoaded(reloads()[named.By], file, s.Now) {
			paths = append(paths, named.Path)
		}
	}
	return paths
}

// reloadsOf is empty if the API server cannot be asked, so that the files stay pending.
func reloadsOf(ctx context.Context, s Subject) map[string]kube.Reloads {
	if !s.connect() {
		return nil
	}
	defer s.client.Close()
	byFlag, err := s.client.Local().Reloads(ctx)
	if err != nil {
		return nil
	}
	return byFlag
}

func hasLoaded(reloads kube.Reloads, file hostfs.File, now time.Time) bool {
	if reloads.Hash != "" {
		return reloads.Hash == fmt.Sprintf("%x", sha256.Sum256(file.Data))
	}
	// A success just after a write may be of the write before. By this time the server has judged the last one too.
	const settled = 90 * time.Second
	lastSucceeded := reloads.Succeeded.After(file.Changed) && reloads.Succeeded.After(reloads.Failed)
	return lastSucceeded && now.Sub(file.Changed) > settled
}
