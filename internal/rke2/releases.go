package rke2

// NewestMinor is the last minor that the tables of RKE2's own behaviour cover.
const NewestMinor = 36

// mountsServerDir reports whether the API server's pod sees all of <data>/server.
func (v Version) mountsServerDir() bool {
	return v.since(Version{27, 15, 0}, Version{28, 11, 0}, Version{29, 6, 0}, Version{30, 2, 0})
}

// UsesCLIv2 reports whether a list in a config file discards the same list in the environment.
func (v Version) UsesCLIv2() bool { return v.since(Version{31, 8, 0}, Version{32, 4, 0}) }

// limitsTokenLifetime reports whether the CIS profile turns off the extension of tokens' lifetimes.
func (v Version) limitsTokenLifetime() bool {
	return v.since(Version{31, 14, 0}, Version{32, 10, 0}, Version{33, 6, 0}, Version{34, 2, 0})
}

// RewritesManifest reports whether every start writes the API server's manifest, even an unchanged one.
func (v Version) RewritesManifest() bool {
	return v.since(Version{25, 13, 0}, Version{26, 8, 0}, Version{27, 5, 0})
}
