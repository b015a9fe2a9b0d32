package rke2

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
)

// Version is an RKE2 release. The zero Version is an unknown one.
type Version struct {
	Minor, Patch int
	Build        int // the N of +rke2rN; 0 if unknown
}

// anyPatch stands for the newest patch release, where only the minor was given.
const anyPatch = math.MaxInt

var versionPattern = regexp.MustCompile(`^v?1\.(\d{1,3})(?:\.(\d{1,4}|x))?(?:-rc\d+)?(?:[+-]rke2r(\d{1,3})(?:-[\w.-]+)?)?$`)

// ParseVersion reads v1.34.1+rke2r1, an image tag such as v1.34.1-rke2r1-build20250910, or just 1.34.
func ParseVersion(text string) (Version, error) {
	match := versionPattern.FindStringSubmatch(text)
	if match == nil {
		return Version{}, fmt.Errorf("%q is not an RKE2 version; write one like v1.34.1+rke2r1", text)
	}
	version := Version{Patch: anyPatch}
	version.Minor, _ = strconv.Atoi(match[1])
	if patch, err := strconv.Atoi(match[2]); err == nil {
		version.Patch = patch
	}
	version.Build, _ = strconv.Atoi(match[3])
	return version, nil
}

// Known reports whether the release is known.
func (v Version) Known() bool { return v.Minor != 0 }

func (v Version) String() string {
	switch {
	case !v.Known():
		return "unknown"
	case v.Patch == anyPatch:
		return fmt.Sprintf("v1.%d", v.Minor)
	case v.Build == 0:
		return fmt.Sprintf("v1.%d.%d", v.Minor, v.Patch)
	}
	return fmt.Sprintf("v1.%d.%d+rke2r%d", v.Minor, v.Patch, v.Build)
}

// Differs reports whether two releases are known to be different ones.
func (v Version) Differs(other Version) bool {
	return v.Known() && other.Known() &&
		(v.Minor != other.Minor || v.Patch != other.Patch || v.Build != other.Build && v.Build != 0 && other.Build != 0)
}

// since reports whether v has a change that came with these releases, one for each minor and oldest
// first. Later minors have it from their start, and so has an unknown release.
func (v Version) since(firsts ...Version) bool {
	for _, first := range firsts {
		if v.Minor == first.Minor {
			return cmp.Or(cmp.Compare(v.Patch, first.Patch), cmp.Compare(max(v.Build, 1), first.Build)) >= 0
		}
	}
	return !v.Known() || v.Minor > firsts[len(firsts)-1].Minor
}
