package prove

import (
	"context"
)

// delay returns what holds RKE2's start up and is no doing of its config, or "". Going back would meet the same.
func delay(ctx context.Context, s Subject) string {
	if s.ServiceErr != nil || s.Verified() {
		return ""
	}
	if archive := s.Importing(s.Service.PID); archive != "" {
		return "RKE2 is importing " + archive
	}
	if !s.Service.Running() {
		if err := s.CanJoin(ctx); err != nil {
			return "RKE2 cannot join its cluster: " + err.Error()
		}
	}
	// Without a kubelet, etcd may be down only because nothing starts it.
	if s.EtcdUntouched && s.Role.HasEtcd() && kubeletHealthy(ctx, s).Result == Passed {
		return etcdHealthy(ctx, s).Reason
	}
	return ""
}
