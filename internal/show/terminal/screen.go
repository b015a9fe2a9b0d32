// Package terminal is the program's way out. All text passes the filter for secrets. On a terminal, it adds
// a little colour, and a last line that says what a command is waiting for. Anywhere else the text stays plain.
package terminal

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/term"

	"github.com/rke2-steward/rke2-steward/internal/base/secret"
)

// Screen is standard output and standard error, which most often share one terminal. It is safe for concurrent use.
type Screen struct {
	Out, Err *Stream

	awaited atomic.Pointer[wait]

	mutex sync.Mutex
	// shownOn is the stream whose last line is the wait, or nil.
	shownOn *Stream
	// isMidLine says that the last write did not end its line.
	isMidLine bool
}

// Stream is one of the two.
type Stream struct {
	screen *Screen
	file   *os.File
	// filtered escapes control characters, so the stream's own go straight to the file.
	filtered   io.Writer
	secrets    *secret.Filter
	isTerminal bool
	hasColour  bool
}

// New makes a screen of two files.
func New(out, err *os.File, secrets *secret.Filter) *Screen {
	screen := &Screen{}
	screen.Out = screen.streamOf(out, secrets)
	screen.Err = screen.streamOf(err, secrets)
	return screen
}

func (s *Screen) streamOf(file *os.File, secrets *secret.Filter) *Stream {
	isTerminal := term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
	return &Stream{
		screen:     s,
		file:       file,
		filtered:   secrets.Writer(file),
		secrets:    secrets,
		isTerminal: isTerminal,
		hasColour:  isTerminal && os.Getenv("NO_COLOR") == "",
	}
}

// Colour is one of a terminal's own few, so that it suits any theme.
type Colour string

// The colours.
const (
	Plain  Colour = ""
	Dim    Colour = "2"
	Red    Colour = "31"
	Green  Colour = "32"
	Yellow Colour = "33"
)

// Write prints plain text. Each write must end between two words, for the filter's sake.
func (s *Stream) Write(text []byte) (int, error) {
	if err := s.write(Plain, text); err != nil {
		return 0, err
	}
	return len(text), nil
}

// Paint prints a text in a colour, where the stream has any.
func (s *Stream) Paint(colour Colour, text string) {
	_ = s.write(colour, []byte(text)) // Nothing more can be said to a closed stream.
}

func (s *Stream) write(colour Colour, text []byte) error {
	if len(text) == 0 {
		return nil
	}
	s.screen.mutex.Lock()
	defer s.screen.mutex.Unlock()
	s.screen.eraseWait()
	s.screen.isMidLine = text[len(text)-1] != '\n'
	return s.inColour(colour, text)
}

func (s *Stream) inColour(colour Colour, text []byte) error {
	if s.hasColour && colour != Plain {
		fmt.Fprintf(s.file, "\x1b[%sm", colour)
		defer fmt.Fprint(s.file, "\x1b[0m")
	}
	_, err := s.filtered.Write(text)
	return err
}
