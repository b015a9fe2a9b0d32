package hostfs

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
)

// Tail returns the whole lines in the last bytes of a log, which may be far too large to Read.
func Tail(tree Reader, path string, most int64) (string, error) {
	found := tree.Stat(path)
	if found.Err != nil {
		return "", failure("read", path, found.Err)
	}
	if !found.Mode.IsRegular() {
		return "", failure("read", path, errors.New("it is not a regular file"))
	}
	file, err := os.OpenFile(tree.Outside(found.Target), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", failure("read", path, err)
	}
	defer file.Close()
	start, _ := file.Seek(-most, io.SeekEnd) // This fails for a shorter file, which is then read from its start.
	data, err := io.ReadAll(io.LimitReader(file, most))
	text := string(data)
	if start > 0 {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text, failure("read", path, err)
}
