package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

func (a *app) testTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "test-token FILE",
		Short: "Show the user and groups that a token logs in as, or why it fails",
		Long: `Ask this server's API server about the token in FILE, or on standard input if FILE is -.
The token is not printed, and is not sent if the audit policy would log it. It exits 1 if
the token does not log in.`,
		Example: "  rke2-steward test-token id-token.txt\n  rke2-steward test-token - <id-token.txt",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return a.testToken(command.Context(), args[0]) },
	}
}

type tokenReport struct {
	Authenticated bool                       `json:"authenticated"`
	User          *authenticationv1.UserInfo `json:"user,omitempty"`
	*authn.Refusal
	Fix string `json:"fix,omitempty"`
}

func (a *app) testToken(ctx context.Context, path string) error {
	token, err := readToken(path)
	if err != nil {
		return err
	}
	node, client, err := a.connect(ctx, "test-token")
	if err != nil {
		return err
	}
	defer client.Close()
	if !node.Role.HasAPIServer() {
		return errNoAPIServer
	}
	login, err := prove.TryToken(ctx, node, client, token)
	if err != nil {
		return err
	}
	result := tokenReport{Authenticated: login.User != nil, User: login.User, Refusal: login.Refusal}
	if login.Refusal != nil {
		result.Fix = login.Refusal.Fix()
	}
	return report(a, result, result.print, failedIf(!result.Authenticated))
}

// readToken takes a token as people paste it: after the word Bearer, in quotes, or wrapped over lines.
func readToken(path string) (string, error) {
	if _, err := authn.ClaimsOf(path); err == nil {
		return "", usageError{errors.New("that is a token, and others can read a command line; put it in a file, or give - and pipe it in")}
	}
	file, err := readDraft(path)
	if err != nil || file == nil {
		// The name is not repeated, since it may be a token of another kind.
		return "", fmt.Errorf("cannot read the token's file: %w", cmp.Or(errors.Unwrap(err), fs.ErrNotExist))
	}
	words := strings.Fields(string(yamldoc.ToUTF8(file.Data)))
	if len(words) > 0 && strings.EqualFold(words[0], "Bearer") {
		words = words[1:]
	}
	token := strings.Trim(strings.Join(words, ""), `"'`)
	if token == "" {
		return "", fmt.Errorf("%s has no token in it", file.Name)
	}
	return token, nil
}

func (r tokenReport) print() {
	if r.Refusal != nil {
		fmt.Fprintf(stdout, "The token does not log in: %s (%s)\n  %s\n  fix: %s\n", r.Says(), r.Cause, finding.Printable(r.Words), r.Fix)
		return
	}
	rows := [][]string{{"User", r.User.Username}, {"Groups", strings.Join(r.User.Groups, ", ")}}
	if r.User.UID != "" {
		rows = append(rows, []string{"UID", r.User.UID})
	}
	for _, key := range slices.Sorted(maps.Keys(r.User.Extra)) {
		rows = append(rows, []string{"Extra", key + ": " + strings.Join(r.User.Extra[key], ", ")})
	}
	printTable(rows)
}
