package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/apiserver"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/auditing"
)

// section is a part of the policy that takes the place of several flags.
type section struct {
	key string
	// owns reports whether a flag is among them.
	owns func(flag string) bool
	// of says the flags as the section. It returns the flag that sets the matter up, or the zero Flag if there is nothing to carry over.
	of func(settings) (yamldoc.Node, rke2.Flag, error)
	// drops has the reason for each flag that the section cannot say.
	drops map[string]string
}

var sections = []section{
	{key: "audit", owns: auditing.Settings{}.OwnsFlag, of: auditOf},
	{
		key: "authentication", of: authenticationOf,
		owns:  func(flag string) bool { return flag == authn.FlagFile || authn.IsOIDCFlag(flag) },
		drops: map[string]string{authn.FlagAlgorithms: "the section takes every algorithm that an authentication file does"},
	},
}

// isIn reports whether a policy speaks of the section's matter already, in the section or in flags.
func (s section) isIn(text string, node observe.Asked) bool {
	doc, _ := yamldoc.Parse("", []byte(text))
	args := policy.Settings[apiserver.Settings](node.Policy).Args
	hasFlags := slices.ContainsFunc(slices.Collect(maps.Keys(args)), s.owns)
	return hasFlags || doc.Get(s.key).Kind != yamldoc.Null
}

func (s section) covers(edit store.HandEdit) bool {
	return edit.Kind == store.SetsFlag && s.owns(edit.Name)
}

// settings are the API server's flags from RKE2's config, with those of the hand edits after them.
type settings struct {
	node  *observe.Node
	base  rke2.APIServer
	flags rke2.Flags
}

func settingsOf(node *observe.Node, edits []store.HandEdit) settings {
	s := settings{node: node, base: node.APIServer(node.Base)}
	s.flags = slices.Clone(s.base.Flags)
	for _, edit := range edits {
		if edit.Kind == store.SetsFlag {
			s.flags = append(s.flags, rke2.Flag{Name: edit.Name, Value: edit.Value, Place: finding.Place{File: edit.File, Line: edit.Line}})
		}
	}
	return s
}

// onNode turns a path in the pod into the node's.
func (s settings) onNode(path string) string {
	if host, isMounted := s.node.Manifest.OnNode(path); isMounted {
		return host
	}
	host, _ := s.base.Sees(path)
	return host
}

func (s settings) document(flag rke2.Flag) (yamldoc.Node, error) {
	file := s.node.Files.Read(s.onNode(flag.Value))
	if file.Err != nil {
		return yamldoc.Node{}, fmt.Errorf("%s cannot be read: %w", file.Path, file.Err)
	}
	doc, problems := yamldoc.Parse(file.Path, file.Data)
	if problems != nil {
		return yamldoc.Node{}, errors.New(problems[0].Summary())
	}
	return doc.Node, nil
}

func auditOf(s settings) (yamldoc.Node, rke2.Flag, error) {
	flag := s.flags.Last(audit.FlagPolicyFile)
	isYetToBeMade := s.base.Creates(flag.Value) && !s.node.Files.Exists(flag.Value)
	if flag.Value == "" || isYetToBeMade {
		return yamldoc.Node{}, rke2.Flag{}, nil
	}
	doc, err := s.document(flag)
	switch {
	case err != nil:
		return doc, flag, err
	case !audit.NewPolicy(doc).LogsAnything():
		return doc, rke2.Flag{}, nil
	case s.flags.Last(audit.FlagPath).Value == "":
		return doc, flag, errors.New("it has no log on the node, and the section would add one")
	}
	section := doc.Without("apiVersion").Without("kind").Without("metadata")
	for key, name := range audit.LogFlags {
		// Upstream keeps more than the section's default does, which would delete old files.
		given := cmp.Or(s.flags.Last(name), rke2.Flag{Name: name, Value: audit.UpstreamLimit(name, s.node.Version.Minor)})
		value := yamldoc.Node{Kind: yamldoc.Scalar, Text: given.Value, Plain: true}
		if name == audit.FlagPath && filepath.IsAbs(given.Value) {
			value.Text = s.onNode(given.Value)
		}
		// RKE2's own values have no place, and are the section's defaults too.
		isRKE2s := s.flags.Has(name) && given.File == ""
		if given.Value != "" && !isRKE2s {
			section = section.With(value, "log", key)
		}
	}
	return section, flag, nil
}

func authenticationOf(s settings) (yamldoc.Node, rke2.Flag, error) {
	flag := cmp.Or(s.flags.Last(authn.FlagFile), s.flags.Last(authn.FlagIssuer))
	if flag.Value == "" {
		return yamldoc.Node{}, rke2.Flag{}, nil
	}
	errAnonymous := errors.New("anonymous requests are let in, and the section would refuse them")
	if s.flags.Last(authn.FlagAnonymous).IsOn() {
		return yamldoc.Node{}, flag, errAnonymous
	}
	if flag.Name == authn.FlagFile {
		doc, err := s.document(flag)
		isOnByDefault := err == nil && !s.flags.Has(authn.FlagAnonymous) && !doc.Has("anonymous")
		if isOnByDefault || doc.Get("anonymous", "enabled").Value() == true {
			err = errAnonymous
		}
		return yamldoc.Node{}.With(doc.Get("jwt"), "jwt"), flag, err
	}
	flags := s.flags.OIDC()
	if file := flags.Last(authn.FlagCAFile); file.Text != "" {
		flags[authn.FlagCAFile] = []yamldoc.Node{yamldoc.String(s.onNode(file.Text), file.Place)}
	}
	return yamldoc.Node{}.With(yamldoc.Node{Kind: yamldoc.List, Items: []yamldoc.Node{authn.FromFlags(flags)}}, "jwt"), flag, nil
}
