//go:build !manual

package main

import "github.com/spf13/cobra"

// The libraries that write man pages stay out of the binary that is shipped. See manual.go.
func packagingCommands() []*cobra.Command { return nil }
