package check

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/known"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const etcdExits = "etcd would exit at start."

// etcdKeys are the top-level keys of the config file of etcd 3.5 and 3.6, with their types.
// Some are named experimental-KEY in 3.5, and have both names in 3.6.
var etcdKeys = func() map[string]byte {
	keys := map[string]byte{}
	for kind, names := range map[byte]string{
		known.Plain: `advertise-client-urls auth-token auto-compaction-mode auto-compaction-retention backend-bbolt-freelist-type cors data-dir
			discovery discovery-proxy discovery-srv discovery-srv-name distributed-tracing-address distributed-tracing-instance-id
			distributed-tracing-service-name experimental-enable-v2v3 feature-gates host-whitelist initial-advertise-peer-urls initial-cluster
			initial-cluster-state initial-cluster-token listen-client-http-urls listen-client-urls listen-metrics-urls listen-peer-urls
			log-format log-level log-rotation-config-json logger metrics name tls-max-version tls-min-version v2-deprecation wal-dir`,
		known.Integer: `auth-token-ttl backend-batch-limit bcrypt-cost bootstrap-defrag-threshold-megabytes compaction-batch-limit
			distributed-tracing-sampling-rate election-timeout experimental-snapshot-catch-up-entries heartbeat-interval max-concurrent-streams
			max-learners max-request-bytes max-snapshots max-txn-ops max-wals quota-backend-bytes self-signed-cert-validity
			snapshot-catchup-entries snapshot-count`,
		known.Duration: `backend-batch-interval compact-hash-check-time compaction-sleep-interval corrupt-check-time downgrade-check-time
			grpc-keepalive-interval grpc-keepalive-min-time grpc-keepalive-timeout warning-apply-duration warning-unary-request-duration
			watch-progress-notify-interval`,
		known.Boolean: `enable-distributed-tracing enable-grpc-gateway enable-log-rotation enable-pprof enable-v2 experimental-compact-hash-check-enabled
			experimental-enable-lease-checkpoint experimental-enable-lease-checkpoint-persist experimental-initial-corrupt-check
			experimental-peer-skip-client-san-verification experimental-stop-grpc-service-on-defrag
			experimental-txn-mode-write-with-shared-buffer force-new-cluster initial-election-tick-advance memory-mlock pre-vote
			strict-reconfig-check unsafe-no-fsync`,
		known.AddsUp: `cipher-suites log-outputs`,
	} {
		for name := range strings.FieldsSeq(names) {
			keys[name] = kind
			if wasExperimental.MatchString(name) {
				keys["experimental-"+name] = kind
			}
		}
	}
	return keys
}()

var wasExperimental = regexp.MustCompile(`^(bootstrap-|compact|max-learners|corrupt-|(enable-)?distributed-|downgrade-|memory-|warning-|watch-)`)

// etcdTLSFlag matches the flags that etcd's config file has only inside a section, which etcd-arg cannot reach.
var etcdTLSFlag = regexp.MustCompile(`^(peer-)?(auto-tls|cert-file|key-file|client-cert-auth|trusted-ca-file)$`)

var listenURLs = form{name: "a URL with an address and a port", example: "one such as http://0.0.0.0:2381", isList: true, fits: func(text string) bool {
	parsed, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return false
	}
	isAddress := parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()) != nil
	return strings.HasPrefix(parsed.Scheme, "unix") || (parsed.Scheme == "http" || parsed.Scheme == "https") && isAddress && parsed.Port() != "" && parsed.Path == ""
}}

var logLevel = form{name: "a level of logs", example: "debug, info, warn or error", fits: func(text string) bool {
	return slices.Contains([]string{"debug", "info", "warn", "warning", "error", "dpanic", "panic", "fatal"}, strings.ToLower(text))
}}

var etcdForms = map[string]form{
	"auto-compaction-mode":      choice("a mode of compaction", "periodic", "revision"),
	"auto-compaction-retention": timeSpan,
	"cipher-suites":             tlsCiphers,
	"listen-client-urls":        listenURLs,
	"listen-metrics-urls":       listenURLs,
	"listen-peer-urls":          listenURLs,
	"initial-cluster-state":     choice("a state of the cluster", "existing", "new"),
	"log-format":                choice("a format of logs", "console", "json"),
	"log-level":                 logLevel,
	"tls-max-version":           choice("a version of TLS", "TLS1.2", "TLS1.3"),
	"tls-min-version":           choice("a version of TLS", "TLS1.2", "TLS1.3"),
}

// etcd judges etcd-arg, whose items RKE2 turns into keys of etcd's config file.
func (c *checker) etcd() {
	if !c.Node.Runs(rke2.Etcd) {
		return
	}
	for _, item := range c.config.Given(rke2.KeyEtcdArg) {
		if item.Was == yamldoc.Scalar && item.Text != "" && !strings.Contains(item.Text, "=") {
			name := wellFormedFlag.FindString(strings.TrimLeft(item.Text, "-"))
			c.found.Add(finding.SettingIgnored.At(item.Place, "the item for %s in etcd-arg has no =", name).So("RKE2 silently drops it.").Do("write %s=VALUE", name))
		}
	}
	settings := c.config.EtcdSettings()
	for _, setting := range settings.Fields {
		isTyped := c.etcdKey(setting) && c.etcdType(setting)
		if wanted, hasForm := etcdForms[setting.Key]; isTyped && hasForm {
			for _, text := range setting.Value.Texts() {
				c.judge(wanted, setting.Key, rke2.Value{Text: text, Place: setting.Place}, etcdExits)
			}
		}
	}
	c.etcdTimers(settings)
	if forced := settings.Get("force-new-cluster"); forced.Text == "true" {
		c.found.Add(finding.SettingsConflict.At(forced.Place, "force-new-cluster is on in etcd-arg").As(finding.Warning).
			So("At every start, etcd would drop all other members.").Do("remove it; `rke2 server --cluster-reset` does that once"))
	}
}

func (c *checker) etcdKey(setting yamldoc.Field) bool {
	if _, isKnown := etcdKeys[setting.Key]; isKnown {
		return true
	}
	ignored := finding.SettingIgnored.At(setting.Place, "%s in etcd-arg is not a key of etcd's config file", yamldoc.ShowKey(setting.Key)).So("etcd silently ignores it.")
	nearest := setting
	nearest.Key = finding.Nearest(setting.Key, slices.Collect(maps.Keys(etcdKeys)))
	fix := "check the spelling, or remove it"
	switch {
	case etcdTLSFlag.MatchString(setting.Key):
		fix = "remove it; RKE2 sets up etcd's TLS itself"
	case nearest.Key != "" && c.trial().etcdType(nearest):
		fix = "did you mean " + nearest.Key + "?"
	}
	c.found.Add(ignored.Do("%s", fix))
	return false
}

// etcdType reports whether the type that RKE2 guesses for a value is the one that etcd needs, and adds a finding if not.
func (c *checker) etcdType(setting yamldoc.Field) bool {
	schemas := map[byte]yamldoc.Schema{known.Plain: yamldoc.Text, known.Integer: yamldoc.Integer, known.Duration: yamldoc.Integer, known.Boolean: yamldoc.Boolean, known.AddsUp: yamldoc.ListOf(yamldoc.Text)}
	kind := etcdKeys[setting.Key]
	if len(schemas[kind].Check(setting.Value, setting.Key)) == 0 {
		return true
	}
	wrong := func(needs string) finding.Finding {
		return finding.WrongType.At(setting.Place, "etcd needs %s for %s, and RKE2 would write the value as something else", needs, setting.Key).So(etcdExits)
	}
	span, notSpan := time.ParseDuration(setting.Value.Text)
	switch {
	case kind == known.Duration && notSpan == nil:
		c.found.Add(wrong("nanoseconds").Do("write %s=%d", setting.Key, span.Nanoseconds()))
	case kind == known.Integer || kind == known.Duration:
		c.found.Add(wrong("a whole number").Do("write digits only, with no unit"))
	case kind == known.Boolean:
		c.found.Add(wrong("true or false").Do("write true or false"))
	case kind == known.AddsUp:
		c.found.Add(wrong("a list").Do("write \"%s=[a,b]\", with the brackets", setting.Key))
	case setting.Key == "auto-compaction-retention":
		c.found.Add(wrong("text").Do("write a duration such as 8h, with auto-compaction-mode=periodic; RKE2 cannot pass a plain number"))
	default:
		c.found.Add(wrong("text").Do("write a value that is not empty, a number, a boolean or a list"))
	}
	return false
}

func (c *checker) etcdTimers(settings yamldoc.Node) {
	const fewestHeartbeats, longestElection = 5, 50000
	timer := func(key string) (int, bool) {
		milliseconds, err := strconv.Atoi(cmp.Or(settings.Get(key).Text, rke2.EtcdDefaults().Get(key).Text))
		return milliseconds, err == nil
	}
	heartbeat, hasHeartbeat := timer("heartbeat-interval")
	election, hasElection := timer("election-timeout")
	place := settings.Get("heartbeat-interval").Place
	if settings.Has("election-timeout") {
		place = settings.Get("election-timeout").Place
	}
	isValid := heartbeat > 0 && election/fewestHeartbeats >= heartbeat && election <= longestElection
	if hasHeartbeat && hasElection && !isValid {
		c.found.Add(finding.InvalidValue.At(place, "etcd's election-timeout would be %d ms, and its heartbeat-interval %d ms", election, heartbeat).So(etcdExits).
			Do("make election-timeout at least %d heartbeats, and at most %d", fewestHeartbeats, longestElection))
	}
}
