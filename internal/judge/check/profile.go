package check

import (
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func (c *checker) profile() {
	profile, accepted := c.config.Value(rke2.KeyProfile), c.Node.Version.Profiles()
	if profile.Text != "" && !slices.Contains(accepted, profile.Text) {
		c.found.Add(finding.ProfileInvalid.At(profile.Place, "profile %q is not one that RKE2 %s accepts", profile.Text, c.Node.Version).
			So(rke2Exits).Do("write %s", strings.Join(accepted, " or ")))
	}
}
