package twin

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
)

// behindADoor returns a client that reaches a handler through a real door, and where the door's end is told.
func behindADoor(t *testing.T, handler http.HandlerFunc) (*kube.Client, *Door, <-chan error) {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	socket := filepath.Join(t.TempDir(), "d")
	ended := make(chan error, 1)
	go func() { ended <- serveDoor(socket, server.Listener.Addr().(*net.TCPAddr).String()) }()
	door, err := OpenDoor(t.Context(), socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = door.Close() })

	trust := &tls.Config{RootCAs: server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs, ServerName: "example.com"}
	client := kube.NewClientThrough(door.Dial, trust)
	t.Cleanup(client.Close)
	return client, door, ended
}

func answer(w http.ResponseWriter, code int) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "message": %q}`, code, http.StatusText(code))
}

func TestTheDoorEndsWithItsParent(t *testing.T) {
	admin, door, ended := behindADoor(t, func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK) })
	if ready := AwaitReady(t.Context(), admin); ready.Err != nil {
		t.Fatal(ready.Err)
	}
	_ = door.Close()
	if err := <-ended; err != nil {
		t.Fatal(err)
	}
	if _, err := door.Dial(t.Context()); err == nil {
		t.Error("the door is still open")
	}
}

func TestOnlyARefusalShowsAProtection(t *testing.T) {
	for code, want := range map[int]string{
		http.StatusForbidden: "holds", http.StatusUnauthorized: "holds", http.StatusOK: "is lost", http.StatusInternalServerError: "is not known",
	} {
		admin, _, _ := behindADoor(t, func(w http.ResponseWriter, _ *http.Request) { answer(w, code) })
		for _, exercise := range protections {
			outcome := Outcome{Err: exercise.Check(t.Context(), admin)}
			got := "is lost"
			switch {
			case outcome.Err == nil:
				got = "holds"
			case outcome.HasTimedOut():
				got = "is not known"
			}
			if got != want {
				t.Errorf("on %d, %s %s", code, exercise.Name, got)
			}
		}
	}
}

func TestAStepIsTakenUntilItWorksAndNotAgain(t *testing.T) {
	var posts, gets atomic.Int32
	admin, _, _ := behindADoor(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/things" && posts.Add(1) == 1:
			answer(w, http.StatusForbidden)
		case r.URL.Path == "/things/a" && gets.Add(1) == 1:
			answer(w, http.StatusNotFound)
		default:
			answer(w, http.StatusOK)
		}
	})
	outcomes := Run(t.Context(), admin, []Exercise{{Steps: []Step{create("/things", "{a: b}")}, Check: has("/things/a", "kind")}})
	if outcomes[0].Err != nil || posts.Load() != 2 || gets.Load() != 2 {
		t.Errorf("%v, after %d posts and %d gets", outcomes[0].Err, posts.Load(), gets.Load())
	}
}

func TestAnExerciseThatRunsOutOfTimeKeepsItsLastAnswer(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var asked atomic.Int32
	admin, _, _ := behindADoor(t, func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) > 1 {
			cancel()
		}
		answer(w, http.StatusForbidden)
	})
	outcomes := Run(ctx, admin, Exercises())
	if len(outcomes) != 1 || outcomes[0].String() != "the API server stores no objects (Forbidden)" {
		t.Errorf("got %v", outcomes)
	}
}

// Two twins are compared by these names.
func TestExercisesHaveNamesOfTheirOwn(t *testing.T) {
	names := []string{Ready, scene.Name}
	for _, exercise := range Exercises() {
		if slices.Contains(names, exercise.Name) {
			t.Errorf("%s is taken", exercise.Name)
		}
		names = append(names, exercise.Name)
	}
}
