package rig

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/pki"
	"github.com/rke2-steward/rke2-steward/lab/internal/standin"
)

// Redate gives a leaf on the node another end, which stands in for the months that a test cannot wait.
// It writes in place, so that a pod that has the file mounted sees it.
func (n Node) Redate(ctx context.Context, path string, end time.Time) error {
	leaf, err := n.Sh(ctx, "cat "+path)
	if err != nil {
		return err
	}
	var errs []error
	for _, name := range standin.Authorities {
		redated, err := pki.Redate([]byte(leaf), n.lab.dir("bootstrap", name), end)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		write, err := n.Command(ctx, "dd", "status=none", "of="+path)
		if err != nil {
			return err
		}
		write.Stdin = strings.NewReader(string(redated))
		return write.Run()
	}
	return errors.Join(errs...)
}
