package hostfs

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
)

// openRegular opens a file that may be far too large to Read.
func openRegular(tree Reader, path string) (*os.File, error) {
	found := tree.Stat(path)
	if found.Err != nil {
		return nil, found.Err
	}
	if !found.Mode.IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return os.OpenFile(tree.Outside(found.Target), os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// Head returns the first bytes of a file, or none if it cannot be read. The file does not count among the view's Files.
func (v *View) Head(path string, most int64) []byte {
	file, err := openRegular(v.fs, path)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, most))
	return data
}

// Tail returns the whole lines in the last bytes of a log.
func Tail(tree Reader, path string, most int64) (string, error) {
	file, err := openRegular(tree, path)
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
