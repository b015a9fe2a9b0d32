package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// version is set by the Makefile.
var version string

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Show the steward's version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return report(a, struct {
				Version string `json:"version"`
				Go      string `json:"go"`
			}{buildVersion(), runtime.Version()}, func() {
				fmt.Fprintf(stdout, "rke2-steward %s (%s, %s/%s)\n", buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			}, nil)
		},
	}
}

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the policy's JSON Schema, for editors", Args: cobra.NoArgs,
		Long: `Print the policy's JSON Schema. With it, an editor completes keys and marks typos.
It does not replace "check", which also knows the node.`,
		Example: `  rke2-steward schema >steward.schema.json
  sed -i '1i # yaml-language-server: $schema=steward.schema.json' steward.yaml`,
		RunE: func(*cobra.Command, []string) error {
			schema, err := policy.JSONSchema()
			if err == nil {
				_, err = stdout.Write(schema)
			}
			return err
		},
	}
}
