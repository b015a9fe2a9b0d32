package terminal

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
)

const (
	// redrawInterval is also how long a command may take before any wait is shown.
	redrawInterval = 500 * time.Millisecond

	// With wrapping off, a line that is too long is cut, and can always be erased as one.
	eraseLine, wrapOff, wrapOn = "\r\x1b[K", "\x1b[?7l", "\x1b[?7h"
)

// wait is what a command is waiting for.
type wait struct {
	what, detail string
	since        time.Time
}

// Await says what the command is now waiting for, or "" for nothing. The time shown goes on when only the detail changes.
// It never blocks, even while the terminal does.
func (s *Screen) Await(what, detail string) {
	next := &wait{what: what, detail: detail, since: time.Now()}
	if last := s.awaited.Load(); last != nil && last.what == what {
		next.since = last.since
	}
	s.awaited.Store(next)
}

// ShowWaits keeps the wait on the stream's last line until stop is called. It does nothing unless the stream is a terminal.
func (s *Stream) ShowWaits() (stop func()) {
	if !s.isTerminal {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var drawer sync.WaitGroup
	drawer.Go(func() {
		ticks := time.Tick(redrawInterval)
		for {
			select {
			case <-ctx.Done():
				return
			case now := <-ticks:
				s.drawWait(now)
			}
		}
	})
	return func() {
		cancel()
		drawer.Wait()
		s.screen.mutex.Lock()
		defer s.screen.mutex.Unlock()
		s.screen.eraseWait()
	}
}

func (s *Stream) drawWait(now time.Time) {
	screen := s.screen
	screen.mutex.Lock()
	defer screen.mutex.Unlock()
	if s.isInBackground() {
		screen.shownOn = nil // The last line is the shell's now.
		return
	}
	screen.eraseWait()
	awaited := screen.awaited.Load()
	if awaited == nil || awaited.what == "" || screen.isMidLine {
		return
	}
	// The secrets go first, since half of one would not be recognised.
	line := finding.Printable(s.secrets.Scrub(awaited.line(now)))
	const narrowest = 10
	if width, _, err := term.GetSize(int(s.file.Fd())); err == nil && width > narrowest {
		line = finding.Clip(line, width-1)
	}
	fmt.Fprint(s.file, wrapOff)
	_ = s.inColour(Dim, []byte(line)) // The command's own output will meet the same error.
	fmt.Fprint(s.file, wrapOn)
	screen.shownOn = s
}

func (w wait) line(now time.Time) string {
	line := fmt.Sprintf("[%s] %s", max(now.Sub(w.since), 0).Truncate(time.Second), w.what)
	if w.detail != "" {
		line += ": " + w.detail
	}
	return line
}

// isInBackground reports whether the terminal belongs to another job, such as the shell with its prompt.
func (s *Stream) isInBackground() bool {
	foreground, err := unix.IoctlGetInt(int(s.file.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground != unix.Getpgrp()
}

// eraseWait needs the mutex.
func (s *Screen) eraseWait() {
	if s.shownOn != nil {
		fmt.Fprint(s.shownOn.file, eraseLine)
		s.shownOn = nil
	}
}
