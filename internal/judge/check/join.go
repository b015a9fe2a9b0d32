package check

import (
	"cmp"
	"math"
	"net/url"
	"regexp"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// serverURL judges the address through which a node joins.
func (c *checker) serverURL(_ string, value rke2.Value) {
	const apiPort, supervisorPort = "6443", rke2.SupervisorPort
	parsed, err := url.Parse(value.Text)
	switch {
	case err == nil && parsed.Port() != "" && !between(1, math.MaxUint16).fits(parsed.Port()):
		c.found.Add(finding.InvalidValue.At(value.Place, "the port of server, %s, does not exist", parsed.Port()).So("The node could not join.").Do("write %s", supervisorPort))
	case err != nil || parsed.Scheme != "https" || parsed.Hostname() == "":
		c.found.Add(finding.InvalidValue.At(value.Place, "server is not an https URL").So("The node could not join.").Do("write https://HOST:%s", supervisorPort))
	case parsed.Port() == apiPort:
		// Any other port may be a load balancer's.
		wrong := finding.CannotJoin.At(value.Place, "server names the API server's port, %s, and nodes join on %s", apiPort, supervisorPort).
			So("RKE2 would loop on \"failed to get CA certs\" whenever it has to join.").Do("%s", replace(`":`+apiPort+`"`, `":`+supervisorPort+`"`))
		if c.Node.ServerNeededAtStart() == "" {
			wrong = wrong.As(finding.Warning)
		}
		c.found.Add(wrong)
	}
}

// join finds a node that lacks what it needs to join, and tokens that RKE2 refuses.
func (c *checker) join() {
	for _, key := range []string{"token", "agent-token"} {
		if token := c.token(key); c.Node.Role.Uses(key) && token.Text != "" {
			c.tokenForm(key, token)
		}
	}
	// A file that does not parse may have the keys, and a node that has no config yet is given one later.
	if c.config.Problems.HasErrors() || len(c.Node.Base.Sources) == 0 {
		return
	}
	isWorker, server := c.Node.Role == rke2.Worker, c.config.Value("server")
	hasJoined := c.Node.Files.Exists(c.config.DataPath("agent/client-kubelet.crt")) || c.Node.Files.Exists(c.config.DataPath("server/db/etcd"))
	hasToken := c.config.Text("token") != "" || c.config.Text("token-file") != ""
	if isWorker && server.Text == "" {
		c.lacksKey("server", "write server: https://HOST:9345")
	}
	if (isWorker || server.Text != "") && !hasToken && !hasJoined {
		c.lacksKey("token", "copy it from a server's server/token, and put it in quotes: YAML takes a value that begins with # for a comment")
	}
}

func (c *checker) lacksKey(key, fix string) {
	place := cmp.Or(c.config.Value(key).Place, finding.In(c.config.Path))
	lacks := finding.CannotJoin.At(place, "this node joins a cluster, and has no %s", key).So(rke2Exits).Do("%s", fix)
	if !c.Node.HasStarted() {
		lacks = lacks.As(finding.Warning) // an image may get the key at its first boot
	}
	c.found.Add(lacks)
}

// token is the value of token or agent-token, or of its file, which wins.
func (c *checker) token(key string) rke2.Value {
	if file := c.config.Value(key + "-file"); file.Text != "" {
		return rke2.Value{Text: strings.TrimSpace(string(c.Node.Files.Read(file.Text).Data)), Place: file.Place}
	}
	if value := c.config.Value(key); value.Was == yamldoc.Scalar {
		return value
	}
	return rke2.Value{}
}

var (
	bootstrapToken = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
	fullToken      = regexp.MustCompile(`(?s)^K10(?:(?:[^:]{64})?::)?(.*)$`)
)

// passwordOf returns the part of a token that a server compares. A bootstrap token has none.
func passwordOf(token string) (password string, isValid bool) {
	match := fullToken.FindStringSubmatch(token)
	if match == nil {
		if bootstrapToken.MatchString(token) {
			return "", true
		}
		return token, true
	}
	login := match[1]
	hasCutHash := strings.Contains(token, "::") && token == "K10"+login
	_, password, _ = strings.Cut(login, ":")
	return password, !hasCutHash && (password != "" || bootstrapToken.MatchString(login))
}

func (c *checker) tokenForm(key string, token rke2.Value) {
	password, isValid := passwordOf(token.Text)
	switch {
	case !isValid:
		c.found.Add(finding.CannotJoin.At(token.Place, "%s begins with K10, and is not a whole token", key).So("RKE2 would refuse it.").
			Do("copy it again from a server's server/token; a plain password may not begin with K10"))
	case password == "" && key == "token" && c.Node.Role != rke2.Worker:
		c.found.Add(finding.CannotJoin.At(token.Place, "token has the form of a bootstrap token, which only a worker can use").So(rke2Exits).
			Do("use the one in a server's server/token"))
	}
}
