package prove

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
)

const steward = "system:admin"

// fakeAPI is an API server for the real client. Upstream's evaluator judges its pods.
type fakeAPI struct {
	clock      *fakeClock
	namespaces map[string]kube.Namespace
	started    time.Time
	metrics    string
	notReady   string // the check of /readyz that fails
	anonymous  int    // the status for a request with no certificate

	// A request whose path ends with hangsOn gets no answer for 6 s, and one that ends with downOn gets 503.
	hangsOn, downOn string
	podTakes        time.Duration

	security admission.Security
	// mutate and refuse stand for the plugins and webhooks that come before Pod Security.
	mutate func(*corev1.Pod)
	refuse func(*corev1.Pod) string

	// objects, if set, gives a rule's refusal of a request, or "".
	objects func(r *http.Request, body string) string

	review authenticationv1.TokenReviewStatus

	// term is that of every Lease. With no term, a leader has been renewing it since the server started.
	term *kube.Term
	// podLogs is the status for a pod's log, if not 200.
	podLogs int

	logFile string
	// logLevel is that of every event, whatever the audit policy says. No event is written if it is empty.
	logLevel     audit.Level
	logsBodies   bool
	logsAsText   bool
	skipsReadyz  bool
	requestCount atomic.Int32
}

// serve starts the server, and returns a way to make clients of it.
func (a *fakeAPI) serve(t *testing.T) func() *kube.Client {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := a.handle(w, r); err != nil {
			t.Errorf("the fake API server: %v", err)
		}
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	// The client takes its name from Leaf, and the server only asks whether there is a certificate.
	own := server.TLS.Certificates[0]
	leaf := *server.Certificate()
	leaf.Subject.CommonName = steward
	own.Leaf = &leaf
	return func() *kube.Client {
		return kube.NewClient(&tls.Config{RootCAs: roots, Certificates: []tls.Certificate{own}}, server.Listener.Addr().String())
	}
}

// reply is an answer, with what Pod Security adds to it and to its audit event.
type reply struct {
	status  int
	body    any
	warning string
	mark    string
}

func failure(status int, message string) reply {
	meta := metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
	return reply{status: status, body: metav1.Status{TypeMeta: meta, Status: metav1.StatusFailure, Code: int32(status), Message: message}}
}

func (a *fakeAPI) handle(w http.ResponseWriter, r *http.Request) error {
	a.requestCount.Add(1)
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	path := r.URL.Path
	answer := reply{status: http.StatusOK, body: struct{}{}}
	switch {
	case a.hangsOn != "" && strings.HasSuffix(path, a.hangsOn):
		a.clock.Sleep(r.Context(), 6*time.Second)
		<-r.Context().Done()
		return nil
	case a.downOn != "" && strings.HasSuffix(path, a.downOn):
		answer = failure(http.StatusServiceUnavailable, "shutting down")
	case len(r.TLS.PeerCertificates) == 0:
		answer = failure(a.anonymous, http.StatusText(a.anonymous))
	case a.objects != nil && a.objects(r, string(body)) != "":
		answer = failure(http.StatusForbidden, a.objects(r, string(body)))
	case path == "/metrics":
		fmt.Fprintf(w, "%sprocess_start_time_seconds %d\n", a.metrics, a.started.Unix())
		return nil
	case path == "/readyz" && a.notReady != "":
		answer = failure(http.StatusInternalServerError, "[-]"+a.notReady+" failed")
	case strings.Contains(path, "/leases/"):
		term := cmp.Or(a.term, &kube.Term{Began: a.started, Renewed: a.clock.Now()})
		answer.body = map[string]any{"spec": map[string]time.Time{"acquireTime": term.Began, "renewTime": term.Renewed}}
	case strings.HasSuffix(path, "/log") && a.podLogs != 0:
		answer = failure(a.podLogs, "no preferred addresses found")
	case strings.HasSuffix(path, "/tokenreviews"):
		answer.body = authenticationv1.TokenReview{Status: a.review}
	case strings.HasSuffix(path, "/pods"):
		var pod corev1.Pod
		if err := json.Unmarshal(body, &pod); err != nil {
			return err
		}
		a.clock.Sleep(r.Context(), a.podTakes)
		answer = a.admit(&pod)
	}
	if r.Method != http.MethodGet && !strings.HasSuffix(path, "/tokenreviews") && r.URL.Query().Get("dryRun") != "All" {
		return fmt.Errorf("%s %s is no dry run", r.Method, path)
	}
	if err := a.log(r, body, answer.mark); err != nil {
		return err
	}
	if answer.warning != "" {
		w.Header().Set("Warning", fmt.Sprintf("299 - %q", answer.warning))
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(answer.status)
	return json.NewEncoder(w).Encode(answer.body)
}

func (a *fakeAPI) admit(pod *corev1.Pod) reply {
	if a.mutate != nil {
		a.mutate(pod)
	}
	if a.refuse != nil && a.refuse(pod) != "" {
		return failure(http.StatusForbidden, a.refuse(pod))
	}
	answer := reply{status: http.StatusCreated, body: pod}
	if slices.Contains(a.security.Exempt["usernames"], steward) {
		return answer
	}
	violation := func(level psa.LevelVersion) string {
		const minor = 34
		checks := admission.Violations(level, minor, &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
		if len(checks) == 0 {
			return ""
		}
		return fmt.Sprintf("violates PodSecurity %q: %s", level, strings.Join(checks, ", "))
	}
	levels := a.security.In(pod.Namespace, a.namespaces[pod.Namespace].Fields)
	answer.warning = violation(levels.Warn)
	if refusal := violation(levels.Enforce); refusal != "" {
		answer = failure(http.StatusForbidden, refusal)
	}
	answer.mark = violation(levels.Audit)
	return answer
}

func (a *fakeAPI) log(r *http.Request, body []byte, mark string) error {
	if a.logLevel == "" || a.skipsReadyz && r.URL.Path == "/readyz" {
		return nil
	}
	event := map[string]any{"auditID": r.Header.Get("Audit-ID"), "level": a.logLevel, "stage": "ResponseComplete"}
	event["annotations"] = map[string]string{violationsKey: mark}
	if a.logsBodies && len(body) > 0 {
		event["requestObject"] = json.RawMessage(body)
	}
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	if a.logsAsText {
		line = []byte("AUDIT: id=" + r.Header.Get("Audit-ID"))
	}
	file, err := os.OpenFile(a.logFile, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Close())
}
