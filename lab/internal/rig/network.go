package rig

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Both subnets are reserved for documentation, and exist only between the lab's namespaces.
const (
	subnet   = "192.0.2."
	subnetV6 = "2001:db8::"
)

// BridgeAddress is the nodes' gateway, which leads nowhere.
const BridgeAddress = subnet + "1"

const bridgeAddressV6 = subnetV6 + "1"

// addressing returns the commands that give a node its address, and its default route.
func (m member) addressing() (assign, route string) {
	if m.isIPv6() {
		return "addr add " + m.address + "/64 nodad dev eth0", "route add default via " + bridgeAddressV6
	}
	return "addr add " + m.address + "/24 dev eth0", "route add default via " + BridgeAddress
}

// wire gives each node a network namespace, joined by a bridge in a namespace of its own.
func (l Lab) wire(ctx context.Context, members []member) error {
	bridge, err := l.holdNetwork(ctx, "bridge")
	if err != nil {
		return err
	}
	if err := ip(ctx, bridge, "link add br0 type bridge", "addr add "+BridgeAddress+"/24 dev br0", "link set br0 up"); err != nil {
		return err
	}
	if members[0].isIPv6() {
		if err := ip(ctx, bridge, "addr add "+bridgeAddressV6+"/64 nodad dev br0"); err != nil {
			return err
		}
	}
	for _, member := range members {
		holder, err := l.holdNetwork(ctx, member.name)
		if err != nil {
			return err
		}
		assign, route := member.addressing()
		err = errors.Join(
			ip(ctx, bridge, fmt.Sprintf("link add %s type veth peer name eth0 netns %d", member.name, holder),
				"link set "+member.name+" master br0 up"),
			ip(ctx, holder, "link set lo up", assign, "link set eth0 up", route),
		)
		if err != nil {
			return err
		}
	}
	return nil
}

// holdNetwork starts a process that keeps a network namespace alive across a node's reboots.
func (l Lab) holdNetwork(ctx context.Context, name string) (int, error) {
	if err := l.cgroup().child("net-"+name).spawn(syscall.CLONE_NEWNET, nil, "exec sleep infinity"); err != nil {
		return 0, err
	}
	var pid int
	err := Until(ctx, 10*time.Second, func() (err error) {
		pid, err = l.networkHolder(name)
		return err
	})
	return pid, err
}

func (l Lab) networkHolder(name string) (int, error) {
	pids := l.cgroup().child("net-" + name).processes()
	if len(pids) == 0 {
		return 0, fmt.Errorf("the lab has no node %q; is it up?", name)
	}
	return pids[0], nil
}

func ip(ctx context.Context, holder int, commands ...string) error {
	batch := exec.CommandContext(ctx, "nsenter", "-n", "-t", strconv.Itoa(holder), "ip", "-batch", "-")
	batch.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	_, err := output(batch)
	return err
}
