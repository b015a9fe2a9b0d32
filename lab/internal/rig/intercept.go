package rig

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Intercept holds every process that opens a file in one of the node's folders until decide returns.
// That lets a test stop the steward at an exact step, with no hook in the product.
// decide gets the process's id on the host. It must not open files in that folder through the node.
func (n Node) Intercept(dir string, decide func(pid int, name string)) (stop func(), err error) {
	init, err := n.init()
	if err != nil {
		return nil, err
	}
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_CONTENT|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK, unix.O_RDONLY|unix.O_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("fanotify: %w", err)
	}
	events := os.NewFile(uintptr(fd), "fanotify")
	if err := unix.FanotifyMark(fd, unix.FAN_MARK_ADD, unix.FAN_OPEN_PERM|unix.FAN_EVENT_ON_CHILD, unix.AT_FDCWD, fmt.Sprintf("/proc/%d/root%s", init, dir)); err != nil {
		_ = events.Close()
		return nil, fmt.Errorf("fanotify: %w", err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		var event unix.FanotifyEventMetadata
		for buffer := make([]byte, binary.Size(event)); ; {
			if _, err := events.Read(buffer); err != nil || binary.Read(bytes.NewReader(buffer), binary.NativeEndian, &event) != nil {
				return
			}
			path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", event.Fd))
			decide(int(event.Pid), filepath.Base(path))
			_ = binary.Write(events, binary.NativeEndian, unix.FanotifyResponse{Fd: event.Fd, Response: unix.FAN_ALLOW})
			_ = unix.Close(int(event.Fd))
		}
	}()
	return func() {
		_ = events.Close()
		<-done
	}, nil
}

// Disk is where a file that the node has written is on the host.
func (n Node) Disk(path string) string {
	if n.isHost {
		return path
	}
	return n.dir("disk", path)
}
