package terminal

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/rke2-steward/rke2-steward/internal/base/secret"
)

// printed returns all that reaches the far end of a terminal of 40 columns, or of a pipe.
func printed(t *testing.T, onTerminal bool, use func(*Screen)) string {
	open := os.Pipe
	if onTerminal {
		open = pty.Open
	}
	far, near, err := open()
	if err != nil {
		t.Fatal(err)
	}
	defer far.Close()
	_ = pty.Setsize(near, &pty.Winsize{Rows: 24, Cols: 40})
	secrets := &secret.Filter{}
	secrets.Learn("token: Zq7planted4Xw\n")
	use(New(near, near, secrets))
	if err := near.Close(); err != nil {
		t.Fatal(err)
	}
	output, _ := io.ReadAll(far) // A terminal ends with an error.
	return strings.NewReplacer("\r\n", "\n", wrapOff, "", wrapOn, "", eraseLine, "<erase>").Replace(string(output))
}

func TestColourIsOnlyForATerminalThatWantsIt(t *testing.T) {
	const plain, painted = `error \u001b[2J` + "\n", "\x1b[31merror \\u001b[2J\x1b[0m\n"
	for name, c := range map[string]struct {
		onTerminal          bool
		term, noColor, want string
	}{
		"a terminal":      {true, "xterm", "", painted},
		"NO_COLOR":        {true, "xterm", "1", plain},
		"a dumb terminal": {true, "dumb", "", plain},
		"a pipe":          {false, "xterm", "", plain},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		got := printed(t, c.onTerminal, func(s *Screen) {
			s.Out.Paint(Red, "error \x1b[2J")
			s.Out.Paint(Plain, "\n")
		})
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheWaitStaysOnTheLastLine(t *testing.T) {
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "1")
	got := printed(t, true, func(s *Screen) {
		stop := s.Out.ShowWaits()
		stop()
		s.Await("proving", "not ready")
		began := s.awaited.Load().since
		s.Out.drawWait(began.Add(2 * time.Second))
		s.Await("proving", "ready")
		s.Out.drawWait(began.Add(61 * time.Second))
		s.Err.Paint(Plain, "half")
		s.Out.drawWait(began)
		s.Err.Paint(Plain, " a line\n")
		s.Await("restarting", "a cut may fall in Zq7planted4Xw\nand so on")
		s.Out.drawWait(s.awaited.Load().since)
		s.Out.ShowWaits()()
	})
	want := "[2s] proving: not ready<erase>[1m1s] proving: ready<erase>half a line\n[0s] restarting: a cut may fall in *...<erase>"
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestAWaitIsShownByItselfAndNeverBlocks(t *testing.T) {
	t.Setenv("TERM", "xterm")
	far, near, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer far.Close()
	defer near.Close()
	screen := New(near, near, &secret.Filter{})
	defer screen.Out.ShowWaits()()

	// A writer has this lock for as long as the terminal takes no more, as after Ctrl-S.
	screen.mutex.Lock()
	screen.Await("the lock", "")
	screen.mutex.Unlock()

	giveUp := time.AfterFunc(30*time.Second, func() { _ = near.Close() }) // That ends the read.
	defer giveUp.Stop()
	var seen []byte
	for buffer := make([]byte, 100); !strings.Contains(string(seen), "s] the lock"); {
		count, err := far.Read(buffer)
		if err != nil {
			t.Fatalf("%v, after %q", err, seen)
		}
		seen = append(seen, buffer[:count]...)
	}
}
