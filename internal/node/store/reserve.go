package store

// reserveFile takes up space during a change. If the disk fills, it is what RKE2 has to start on the old config with.
const reserveFile = Dir + "/reserve"

// Reserve sets space aside for the way back. Tidy frees it once the change has ended.
func (s Store) Reserve() error {
	const size = 1 << 20 // many times RKE2's manifests and kubeconfigs
	return s.write(reserveFile, make([]byte, size))
}

// FreeReserve gives that space up.
func (s Store) FreeReserve() error { return s.fs.Remove(reserveFile) }
