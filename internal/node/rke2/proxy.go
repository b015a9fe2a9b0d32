package rke2

import (
	"cmp"
	"strings"
)

const (
	// NoProxy lists the hosts that are reached with no proxy.
	NoProxy = "NO_PROXY"
	// ContainerdPrefix marks a variable for containerd alone, which gets it without the prefix.
	ContainerdPrefix = "CONTAINERD_"
)

// ProxyVariables are those that a program goes by.
type ProxyVariables struct {
	HTTP, HTTPS, Except Value
	// ExceptName is the variable of RKE2's unit that gives Except, or that would.
	ExceptName string
}

// Proxy gives the variables of RKE2 itself and of its static pods, before a server adds the cluster's ranges.
func (u Unit) Proxy() ProxyVariables {
	return proxyIn(func(name string) Value { return u.Env[name] })
}

// ContainerdProxy gives those of containerd, and so of the CNI plugins that it starts.
func (u Unit) ContainerdProxy() ProxyVariables {
	variables := proxyIn(func(name string) Value { return cmp.Or(u.Env[ContainerdPrefix+name], u.Env[name]) })
	if _, hasOwnList := u.Env[ContainerdPrefix+NoProxy]; hasOwnList {
		variables.ExceptName = ContainerdPrefix + NoProxy
	}
	return variables
}

func proxyIn(variable func(name string) Value) ProxyVariables {
	inEitherCase := func(name string) Value {
		if upper := variable(name); upper.Text != "" {
			return upper
		}
		return cmp.Or(variable(strings.ToLower(name)), variable(name))
	}
	return ProxyVariables{HTTP: inEitherCase("HTTP_PROXY"), HTTPS: inEitherCase("HTTPS_PROXY"), Except: inEitherCase(NoProxy), ExceptName: NoProxy}
}
