package rig

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// storeDir is the folder of a bundle that has containerd's store, with the bundle's images in it.
const storeDir = "containerd"

// unpackScript runs the nodes' own containerd in namespaces of its own, for long enough to import the bundle's images.
// That is the bundle's containerd if it has one, and otherwise Debian's.
const unpackScript = `base=$1 bundle=$2
mount --bind -o ro "$base" "$base"
mount -t tmpfs tmpfs "$base/run"
mount -t proc proc "$base/proc"
mount --bind "$bundle" "$base/mnt"
echo 'version = 2
root = "/mnt/` + storeDir + `"
disabled_plugins = ["io.containerd.grpc.v1.cri"]' >"$base/run/containerd.toml"
PATH=/mnt/bin:$PATH
chroot "$base" containerd --config /run/containerd.toml &
until [ -S "$base/run/containerd/containerd.sock" ]; do sleep 0.1; done
chroot "$base" ctr --connect-timeout 1m -n k8s.io images import /mnt/images.tar
kill $!
wait`

// unpackImages stands for the pulls of a first start, which the lab has no registry for.
func unpackImages(ctx context.Context, base, bundle string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	err := run(ctx, "unshare", "--mount", "--net", "--pid", "--kill-child", "sh", "-ec", unpackScript, "sh", base, bundle)
	return errors.Join(err, os.Remove(bundle+"/images.tar"))
}

// shareStore gives a node the bundle's store. The layers never change, so all nodes have hard links to the same files, and
// share their pages in memory. Each node gets its own copy of the two databases.
func shareStore(ctx context.Context, bundle, target string) error {
	source := filepath.Join(bundle, storeDir)
	if err := run(ctx, "cp", "--archive", "--link", source, target); err != nil {
		return err
	}
	for _, database := range []string{"io.containerd.metadata.v1.bolt/meta.db", "io.containerd.snapshotter.v1.overlayfs/metadata.db"} {
		if err := run(ctx, "cp", "--remove-destination", filepath.Join(source, database), filepath.Join(target, database)); err != nil {
			return err
		}
	}
	return nil
}
