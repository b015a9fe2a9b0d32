package twin

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"
)

// The steward cannot enter the twin's network, since its own unit may not change namespaces. So a second process of the
// steward's runs in there: the door. It passes connections from a Unix socket on to the twin's API server.

// DoorCommand is the hidden command that calls ServeDoor.
const DoorCommand = "twin-door"

const (
	apiServerAddress = "127.0.0.1:6443"
	// doorPatience is how long the door and its parent wait for each other.
	doorPatience = 15 * time.Second
)

// ServeDoor serves until its first connection ends. The parent keeps that connection open, so the twin ends with its parent.
func ServeDoor(socket string) error { return serveDoor(socket, apiServerAddress) }

func serveDoor(socket, apiServer string) error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket, Net: "unix"})
	if err != nil {
		return err
	}
	defer listener.Close()

	giveUp := time.AfterFunc(doorPatience, func() { _ = listener.Close() })
	parent, err := listener.Accept()
	giveUp.Stop()
	if err != nil {
		return fmt.Errorf("the steward has not connected: %w", err)
	}
	defer parent.Close()

	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, apiServer)
		}
	}()
	_, err = io.Copy(io.Discard, parent)
	return err
}

func relay(client net.Conn, apiServer string) {
	defer client.Close()
	server, err := net.DialTimeout("tcp", apiServer, doorPatience)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // Either side sees an error as the end of its connection.
	}()
	_, _ = io.Copy(client, server)
}

// Door is the parent's side. Closing it ends the twin.
type Door struct {
	io.Closer
	socket string
}

// OpenDoor waits for the door that is being started on a socket.
func OpenDoor(ctx context.Context, socket string) (*Door, error) {
	ctx, cancel := context.WithTimeout(ctx, doorPatience)
	defer cancel()

	door := &Door{socket: socket}
	err := retry(ctx, 20*time.Millisecond, func() (err error) {
		door.Closer, err = door.Dial(ctx)
		return err
	})
	return door, err
}

// Dial connects to the twin's API server.
func (d *Door) Dial(ctx context.Context) (net.Conn, error) {
	var dialer net.Dialer
	return dialer.DialContext(ctx, "unix", d.socket)
}
