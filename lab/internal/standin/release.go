package standin

import (
	"fmt"
	"time"
)

// release is the RKE2 release that the stand-in plays.
type release struct{ minor, patch int }

func parseRelease(version string) (release, error) {
	var r release
	if _, err := fmt.Sscanf(version, "v1.%d.%d", &r.minor, &r.patch); err != nil {
		return r, fmt.Errorf("version %q: %w", version, err)
	}
	return r, nil
}

// from reports whether the release has a change, given the first patch that has it in each minor.
// Minors after those have it from their start.
func (r release) from(firstPatch map[int]int) bool {
	if first, listed := firstPatch[r.minor]; listed {
		return r.patch >= first
	}
	for minor := range firstPatch {
		if minor > r.minor {
			return false
		}
	}
	return true
}

func (r release) detectsMountTypes() bool { return r.from(map[int]int{27: 13, 28: 9, 29: 4}) }
func (r release) resetsMountType() bool   { return r.from(map[int]int{29: 13, 30: 9, 31: 5, 32: 1}) }
func (r release) mountsServerDir() bool   { return r.from(map[int]int{27: 15, 28: 11, 29: 6, 30: 2}) }
func (r release) heedsAuditLogPath() bool { return r.from(map[int]int{25: 9, 26: 4}) }
func (r release) heedsAuthFiles() bool    { return r.from(map[int]int{31: 10, 32: 6, 33: 2}) }
func (r release) writesHostsFiles() bool  { return r.from(map[int]int{26: 13, 27: 10, 28: 6, 29: 1}) }

// cleansUp reports whether a start deletes the API server's manifest, and removes stale sandboxes.
func (r release) cleansUp() bool { return r.from(map[int]int{25: 13, 26: 8, 27: 5}) }

func (r release) takesKubeletLogFlags() bool { return r.from(map[int]int{26: 2}) }
func (r release) usesKubeletDropIns() bool   { return r.minor >= 32 }
func (r release) cachesImports() bool        { return r.from(map[int]int{30: 13, 31: 9, 32: 5, 33: 1}) }

// defragmentsAtStart ends with the releases of July 2026, which leave that to etcd. Their numbers are inferred from their dates.
func (r release) defragmentsAtStart() bool { return !r.from(map[int]int{34: 10, 35: 7, 36: 3}) }

func (r release) exemptsComplianceOperator() bool { return r.from(map[int]int{33: 10, 34: 6, 35: 3}) }

// deletesKubeProxy reports whether every start deletes kube-proxy's manifest, and writes it again only late.
func (r release) deletesKubeProxy() bool { return r.from(map[int]int{27: 13, 28: 9, 29: 4}) }

// issuesKubeProxyCertificate reports whether every start gives kube-proxy a new certificate, and so a new pod.
func (r release) issuesKubeProxyCertificate() bool {
	return r.from(map[int]int{29: 13, 30: 9, 31: 5, 32: 1})
}

// hasCloudControllers ends with Kubernetes 1.37, whose controller manager exits on their names.
// That RKE2 then stops naming them is inferred.
func (r release) hasCloudControllers() bool { return r.minor < 37 }

// renewalWindow is how near its end a server's certificate has to be for a start to renew it.
func (r release) renewalWindow() time.Duration {
	const day = 24 * time.Hour
	if r.from(map[int]int{30: 13, 31: 9, 32: 5, 33: 1}) {
		return 120 * day
	}
	return 90 * day
}
