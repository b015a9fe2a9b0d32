package prove

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func TestTheLiveTargetHasEveryPart(t *testing.T) {
	target := reflect.ValueOf(onLiveNode(newFake(t, rke2.Server).subject()).target)
	for i := range target.NumField() {
		if target.Field(i).IsNil() {
			t.Errorf("it has no %s", target.Type().Field(i).Name)
		}
	}
}

func TestWhichAnswersOfAHealthEndpointCount(t *testing.T) {
	for status, want := range map[int]string{
		http.StatusOK:                  "<nil>",
		http.StatusUnauthorized:        "<nil>",
		http.StatusForbidden:           "<nil>",
		http.StatusInternalServerError: "500 Internal Server Error",
	} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		got := fmt.Sprint(healthz(t.Context(), server.URL))
		server.Close()
		if got != want {
			t.Errorf("%d gives %s, want %s", status, got, want)
		}
	}
}
