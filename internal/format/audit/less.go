package audit

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// Less is a request of which one policy records less than another did.
type Less struct {
	Request       Request
	Before, After Amount
}

// Digest is equal for two policies with the same rules.
func (p Policy) Digest() string {
	hash := sha256.New()
	for _, rule := range p {
		fmt.Fprintf(hash, "%s%v\n", rule.Bytes(), rule.omitted)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// mostTried bounds the requests of one comparison.
const mostTried = 200_000

// FirstLess looks for a request of which less is recorded afterwards. It returns nil if there is none, and reports
// false if the policies are too large to tell.
//
// Such a request matches a rule of the old policy, and a rule at a lower level of the new policy. So it tries the
// requests that each such pair has in common. Most pairs are ruled out by an earlier rule that takes all their requests.
func FirstLess(before, after Policy) (less *Less, isCompared bool) {
	if max(len(before), len(after)) > mostRulesCompared {
		return nil, false
	}
	// What no rule matches is not logged.
	after = append(slices.Clip(after), newRule(builtIn("level: None"), yamldoc.Node{}))
	oldReach, newReach := reachesOf(before), reachesOf(after)
	takenInNew, takenInOld := firstContaining(oldReach, newReach), firstContaining(newReach, oldReach)
	tried := 0
	for i, old := range before {
		for j, rule := range after {
			isRuledOut := takenInNew[i] < j || takenInOld[j] < i
			if isRuledOut || rule.amount() >= old.amount() {
				continue
			}
			for request := range commonSamples(old, rule) {
				tried++
				if tried > mostTried {
					return nil, false
				}
				attributes := request.attributes()
				if !old.matches(attributes) || !rule.matches(attributes) {
					continue
				}
				found := Less{request, before.RuleFor(request).amount(), after.RuleFor(request).amount()}
				if found.isLoss() {
					return &found, true
				}
			}
		}
	}
	return nil, true
}

// Amount is how much is recorded of a request. It is a Level, except that to log only a request's arrival comes below them.
type Amount int

const (
	nothing Amount = iota
	onlyArrival
)

var amountNames = []string{string(None), "its arrival only", string(Metadata), string(WithRequest), string(RequestResponse)}

func (a Amount) String() string { return amountNames[a] }

func (r Rule) amount() Amount {
	if r.OnCompletion() == None && r.OnArrival() != None {
		return onlyArrival
	}
	return Amount(max(0, slices.Index(amountNames, string(r.OnCompletion()))))
}

// isLoss does not hold where only the bodies of Secrets and tokens go, or the result of a patch of a Secret.
func (l Less) isLoss() bool {
	hasSecret := slices.ContainsFunc(carriers, func(one carrier) bool {
		return one.group == l.Request.Group && one.resource == l.Request.Resource
	})
	isGuarded := hasSecret && (l.After > onlyArrival || l.After == onlyArrival && l.Request.Verb == "patch")
	return l.After < l.Before && !isGuarded
}

var filterKeys = []string{"users", "userGroups", "verbs", "namespaces", "resources", "nonResourceURLs"}

// reach has the items of each filter that a rule has.
type reach map[string]sets.Set[string]

func reachesOf(policy Policy) []reach {
	reaches := make([]reach, len(policy))
	for i, rule := range policy {
		reaches[i] = reach{}
		for _, key := range filterKeys {
			items := sets.New[string]()
			for _, item := range rule.Get(key).Items {
				if item.Kind != yamldoc.Scalar {
					item.Text = string(item.Bytes())
				}
				items.Insert(item.Text)
			}
			if len(items) > 0 {
				reaches[i][key] = items
			}
		}
	}
	return reaches
}

// contains reports whether a rule plainly matches all that another does.
func (r reach) contains(other reach) bool {
	for key, items := range r {
		if other[key] == nil || !items.IsSuperset(other[key]) {
			return false
		}
	}
	return true
}

// firstContaining gives, for each of some rules, the index of the first of the others that contains it, or else their number.
func firstContaining(some, others []reach) []int {
	indexes := make([]int, len(some))
	for i, one := range some {
		indexes[i] = slices.IndexFunc(others, func(other reach) bool { return other.contains(one) })
		if indexes[i] < 0 {
			indexes[i] = len(others)
		}
	}
	return indexes
}

// commonSamples gives requests among which one matches both rules, if any request does.
func commonSamples(a, b Rule) iter.Seq[Request] {
	return func(yield func(Request) bool) {
		for _, pair := range [][2]Rule{{a, b}, {b, a}} {
			narrowed := pair[0].narrowedBy(pair[1])
			for request := range samplesOf(narrowed, targetsOf(narrowed)) {
				for _, group := range orUnnamed(pair[1].Get("userGroups")) {
					member := request
					member.Groups = append(slices.Clip(request.Groups), group)
					if !yield(member) {
						return
					}
				}
			}
		}
	}
}

// narrowedBy gives a rule the filters that only another rule has.
func (r Rule) narrowedBy(other Rule) yamldoc.Node {
	narrowed := r.Node
	for _, key := range filterKeys {
		if len(narrowed.Get(key).Items) == 0 {
			narrowed = narrowed.With(other.Get(key), key)
		}
	}
	return narrowed
}

// String describes the requests that a sample stands for, such as "get secrets in test by alice".
func (r Request) String() string {
	var words []string
	add := func(prefix, value string) {
		if value != "" && value != unnamed {
			words = append(words, prefix+strings.ReplaceAll(value, unnamed, "*"))
		}
	}
	add("", r.Verb)
	add("", r.Path)
	add("", r.Resource)
	if words == nil {
		words = []string{"some requests"}
	} else if r.Verb == words[len(words)-1] {
		words = append(words, "requests")
	}
	add("of ", r.Group)
	add("named ", r.Name)
	add("in ", r.Namespace)
	add("by ", r.User)
	if len(r.Groups) > 0 && r.Groups[0] != user.AllAuthenticated {
		add("by group ", r.Groups[0])
	}
	return strings.Join(words, " ")
}
