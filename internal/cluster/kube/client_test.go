package kube

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"
)

func TestAnAnswerThatBreaksOffIsReturnedAndNotLogged(t *testing.T) {
	var logged bytes.Buffer
	klog.SetLoggerWithOptions(textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(&logged))), klog.ContextualLogger(true))
	t.Cleanup(klog.ClearLogger)

	for _, status := range []int{http.StatusOK, http.StatusInternalServerError} {
		client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			w.WriteHeader(status)
			fmt.Fprint(w, `{"items": [`)
		})
		err := client.send(t.Context(), call{verb: http.MethodGet, path: "/api"})
		if err == nil || !strings.Contains(err.Error(), "unexpected EOF") {
			t.Errorf("after status %d, the error is %v", status, err)
		}
		if body, err := client.stream(t.Context(), call{path: "/api"}); err == nil {
			_ = body.Close()
		}
	}
	if logged.Len() > 0 {
		t.Errorf("client-go has logged %q", logged.String())
	}
}
