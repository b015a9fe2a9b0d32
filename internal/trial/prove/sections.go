package prove

import "github.com/rke2-steward/rke2-steward/internal/policy/deploy"

// auditPolicyIn returns the audit policy among the files of a revision or a deployment, or nil.
func auditPolicyIn(read func(name string) []byte) []byte { return read(deploy.AuditFile) }

// authenticationIn returns the authentication config among the files of a revision or a deployment, or nil.
func authenticationIn(read func(name string) []byte) []byte { return read(deploy.AuthenticationFile) }
