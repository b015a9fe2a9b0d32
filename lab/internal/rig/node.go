package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/standin"
)

// Node is one machine of a lab, or the Host.
type Node struct {
	lab    Lab
	Name   string
	isHost bool
}

func (n Node) dir(elem ...string) string { return n.lab.dir(append([]string{n.Name}, elem...)...) }
func (n Node) cgroup() cgroup            { return n.lab.cgroup().child(n.Name) }

// bootScript runs in a mount namespace of its own. Status 133 is systemd-nspawn's word for a reboot.
const bootScript = `cd "$1"
mount -t tmpfs tmpfs /run
if [ -e ` + cgroupV2File + ` ] && [ -d /sys/fs/cgroup/unified ]; then
	mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup
fi
mount -t overlay overlay -o "lowerdir=$(readlink base),upperdir=disk,workdir=work" root
while :; do
	status=0
	systemd-nspawn -b -D root -M "$2" --register=no --keep-unit --resolv-conf=off --timezone=off --link-journal=no \
		--network-namespace-path="/proc/$3/ns/net" --capability=all --system-call-filter='@keyring bpf' --console=passive \
		--bind="$1/containerd:/var/lib/containerd" --bind-ro="$(readlink bundle):` + standin.BundleDir + `" \
		--bind-ro="$1/../bootstrap:` + standin.BootstrapDir + `" || status=$?
	[ "$status" = 133 ] || exit "$status"
done`

// Boot powers the node on and waits for its systemd, though not for RKE2.
func (n Node) Boot(ctx context.Context) error {
	holder, err := n.lab.networkHolder(n.Name)
	if err != nil {
		return err
	}
	console, err := os.Create(n.dir("console.log"))
	if err != nil {
		return err
	}
	defer console.Close()
	if err := n.cgroup().spawn(syscall.CLONE_NEWNS, console, bootScript, n.dir(), n.Name, strconv.Itoa(holder)); err != nil {
		return err
	}
	if err := n.awaitSystemd(ctx); err != nil {
		printed, _ := os.ReadFile(console.Name())
		return fmt.Errorf("%w\n%s", err, printed)
	}
	return nil
}

func (n Node) awaitSystemd(ctx context.Context) error {
	return Until(ctx, time.Minute, func() error {
		_, err := n.Sh(ctx, "systemctl is-active dbus.socket")
		return err
	})
}

// PowerOff cuts the power: every process ends at once.
func (n Node) PowerOff() error { return n.cgroup().destroy() }

// Reboot has the node shut down cleanly and boot again.
func (n Node) Reboot(ctx context.Context) error {
	before, err := n.init()
	if err != nil {
		return err
	}
	_, _ = n.Sh(ctx, "systemctl reboot") // may be cut off by its own success
	err = Until(ctx, 3*time.Minute, func() error {
		if after, err := n.init(); err != nil || after == before {
			return errors.Join(err, errors.New("not rebooted"))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return n.awaitSystemd(ctx)
}

// init finds the node's PID 1.
func (n Node) init() (int, error) {
	for _, pid := range n.cgroup().child("payload/init.scope").processes() {
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); strings.Contains(string(status), "\t1\nNSpgid") {
			return pid, nil
		}
	}
	return 0, fmt.Errorf("%s is not running; is the lab up?", n.Name)
}

// Command prepares a command that runs on the node as root, with kubectl set up.
func (n Node) Command(ctx context.Context, args ...string) (*exec.Cmd, error) {
	if !n.isHost {
		pid, err := n.init()
		if err != nil {
			return nil, err
		}
		args = append([]string{"nsenter", "-a", "-t", strconv.Itoa(pid), "--"}, args...)
	}
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Env = []string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/var/lib/rancher/rke2/bin",
		"HOME=/root", "LANG=C.UTF-8", "TERM=" + os.Getenv("TERM"), "KUBECONFIG=/etc/rancher/rke2/rke2.yaml",
	}
	command.WaitDelay = time.Second
	return command, nil
}

// ownSession gives a process its own share of the processors. Linux divides them by session, and each service of each
// node is one, so all that the tests run would otherwise get a single share between them.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// Sh runs a shell script on the node and returns all that it printed.
func (n Node) Sh(ctx context.Context, script string) (string, error) {
	command, err := n.Command(ctx, "sh", "-ec", script)
	if err != nil {
		return "", err
	}
	command.SysProcAttr = ownSession()
	// The script's processes are children of nsenter, and would outlive it.
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	return output(command)
}

// WriteFile saves a file on the node in place, as a shell redirection does.
func (n Node) WriteFile(ctx context.Context, path, content string) error {
	command, err := n.Command(ctx, "sh", "-ec", `mkdir -p "${1%/*}"; cat >"$1"`, "sh", path)
	if err != nil {
		return err
	}
	command.Stdin = strings.NewReader(content)
	_, err = output(command)
	return err
}

// AwaitJoined waits until the node is Ready in the cluster and pods can be created.
func (n Node) AwaitJoined(ctx context.Context) error {
	script := "kubectl get serviceaccount default; kubectl wait --for=condition=Ready --timeout=2s node/" + n.Name
	if strings.HasPrefix(n.Name, "server") {
		script += "; kubectl get --show-labels node/" + n.Name + " | grep node-role"
	}
	return Until(ctx, 5*time.Minute, func() error {
		_, err := n.lab.Node("server-1").Sh(ctx, script)
		return err
	})
}
