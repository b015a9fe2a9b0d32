package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/adopt"
)

func (a *app) adoptCommand() *cobra.Command {
	var write, takesConfig bool
	command := &cobra.Command{
		Use: "adopt", Short: "Turn hand edits of RKE2's generated files into policy", Args: cobra.NoArgs,
		Long: `Turn hand edits of the static pods' manifests and of rke2-pss.yaml into policy, also ones
that RKE2 has wiped since. An audit policy and single sign-on are carried over from RKE2's
config too. It prints the policy with them merged in, and lists on standard error what it
could not carry over. It never gives a policy with a mistake, though one may need --accept.

With --config it also takes over your own admission file and the keys of RKE2's config, as
far as every component then runs with the same settings. It edits none of your files.`,
		RunE: func(command *cobra.Command, _ []string) error {
			node, err := a.engine.Observer.Observe(command.Context(), nil)
			if err != nil {
				return err
			}
			proposal, err := adopt.Adopt(node, takesConfig)
			if err != nil {
				return err
			}
			before := node.Files.Read(policy.Path).Data
			changed := write && proposal.Policy != string(before)
			if changed {
				if err := a.engine.Observer.FS.Apply(hostfs.Edit{Path: policy.Path, Before: before, After: []byte(proposal.Policy)}); err != nil {
					return err
				}
			}
			// The operator's own credentials are in the file, and stay there.
			shown := proposal
			shown.Policy = policy.Masked(proposal.Policy)
			return report(a, struct {
				Changed bool `json:"changed"`
				adopt.Proposal
			}{changed, shown}, func() {
				printAdoption(shown, changed)
				if !takesConfig && !node.HasPolicyFile() && adopt.HasOwnSettings(node.Snapshot) {
					fmt.Fprintln(stderr, a.offerOfOwnSettings())
				}
			}, nil)
		},
	}
	command.Flags().BoolVar(&write, "write", false, "save it as "+policy.Path+", keeping that file's comments")
	command.Flags().BoolVar(&takesConfig, "config", false, "also take over your own admission file, and the keys of RKE2's config that a policy may have")
	return command
}

func printAdoption(proposal adopt.Proposal, saved bool) {
	if len(proposal.Adopted)+len(proposal.Left) == 0 {
		fmt.Fprintln(stderr, "There is no hand edit that the policy lacks.")
		return
	}
	fmt.Fprint(stdout, proposal.Policy)
	for _, edit := range proposal.Adopted {
		fmt.Fprintln(stderr, "adopted: ", edit)
	}
	for _, left := range proposal.Left {
		fmt.Fprintf(stderr, "left out: %s\n  %s\n", left.Edit, left.Why)
	}
	if proposal.NeedsAcceptance {
		fmt.Fprintln(stderr, "Look it over with `rke2-steward plan`. It goes live only with `rke2-steward apply --accept`.")
	}
	if saved {
		fmt.Fprintf(stderr, "Saved as %s.\n", policy.Path)
	}
}

func (a *app) offerOfOwnSettings() string {
	return fmt.Sprintf("This node has admission settings or keys of its own. %s takes them into the policy.", a.spell("adopt --config"))
}
