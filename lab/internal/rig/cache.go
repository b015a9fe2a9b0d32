package rig

import (
	"os"
	"path/filepath"
	"syscall"
)

func cacheDir(elem ...string) string {
	base, err := os.UserCacheDir()
	if err != nil {
		base = "/var/cache"
	}
	return filepath.Join(append([]string{base, "rke2-steward-lab"}, elem...)...)
}

// cached returns a folder of the cache, which fill makes unless an earlier run completed it.
func cached(name string, fill func(dir string) error) (string, error) {
	dir := cacheDir(name)
	return dir, exclusively(name, func() error {
		if _, err := os.Stat(dir + ".done"); err == nil {
			return nil
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		if err := fill(dir); err != nil {
			return err
		}
		return os.WriteFile(dir+".done", nil, 0o644)
	})
}

// exclusively keeps labs that come up side by side from doing the same work at once.
func exclusively(name string, do func() error) error {
	if err := os.MkdirAll(cacheDir(), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(cacheDir(name + ".lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return do()
}
