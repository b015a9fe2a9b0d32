package aging_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/judge/aging"
	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/systemd"
)

const (
	day    = 24 * time.Hour
	data   = "/var/lib/rancher/rke2/"
	server = data + "server/tls/"
)

type files = testtree.Files

// lasting is a certificate that can sign, and that is its own issuer. All that have one seed have one key.
func lasting(t *testing.T, days int, seed byte) *x509.Certificate {
	key := ed25519.NewKeyFromSeed(append(make([]byte, ed25519.SeedSize-1), seed))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Duration(days) * day), IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	certificate, _ := x509.ParseCertificate(der)
	return certificate
}

func running(t *testing.T, release string, tree files) *observe.Node {
	version, _ := rke2.ParseVersion(release)
	node, err := (&observe.Observer{Clock: clock.System{}, FS: testtree.New(t, tree), Version: version}).Files(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	node.Live, node.Service = true, systemd.Unit{State: "active", PID: 1}
	return node
}

func check(t *testing.T, node *observe.Node, line string, codes ...finding.Code) {
	t.Helper()
	report, found := aging.Of(node, node.Config)
	var got []finding.Code
	for _, one := range found {
		got = append(got, one.Code)
	}
	text := fmt.Sprint(report.Certificates, found)
	if !strings.Contains(text, line) || fmt.Sprint(got) != fmt.Sprint(codes) {
		t.Errorf("got %s\nwant %q and %v", text, line, codes)
	}
}

func TestTheFirstCertificateToExpire(t *testing.T) {
	left := func(days int) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lasting(t, days, 0).Raw}))
	}
	const scheduler = server + "kube-scheduler/kube-scheduler.crt"
	rancher := files{scheduler: left(9), data + "agent/pod-manifests/kube-scheduler.yaml": "spec: {containers: [{args: [--cert-dir=" + server + "kube-scheduler]}]}"}
	worker := files{
		"/etc/systemd/system/multi-user.target.wants/rke2-agent.service": "",
		server + "client-admin.crt":                                      left(-9), data + "agent/client-kube-proxy.crt": left(200),
	}
	for _, c := range []struct {
		release string
		tree    files
		line    string
		codes   []finding.Code
	}{
		{"1.34", files{server + "client-admin.crt": left(100) + left(3000)}, "client-admin is the first to run out, and expires", nil},
		{"1.34", files{server + "client-admin.crt": left(100)}, "in 100 days; a restart would renew it now", nil},
		{"v1.32.4", files{server + "client-admin.crt": left(100)}, "a restart would not renew it before", nil},
		{"1.34", files{server + "client-admin.crt": left(3), server + "etcd/client.crt": left(4)}, "and 1 more by", []finding.Code{finding.CertificateExpiring}},
		{"1.34", files{server + "client-admin.crt": left(-1)}, "`rke2-steward restart`", []finding.Code{finding.CertificateExpired}},
		{"1.34", files{server + "etcd/peer-ca.crt": left(300)}, "no restart renews it", []finding.Code{finding.CertificateExpiring}},
		{"1.34", files{server + "client-admin.crt": "", server + "client-ca.crt": left(3000)}, "delete it", []finding.Code{finding.CertificateDamaged}},

		// RKE2 does not use these.
		{"1.34", files{server + "client-admin.crt": left(300), server + "client-kube-proxy.crt": left(-9), scheduler: left(-9)}, "in 300 days", nil},
		{"1.34", files{"config.yaml": "disable-etcd: true", server + "client-admin.crt": left(300), server + "etcd/server-client.crt": left(-9)}, "in 300 days", nil},
		{"1.34", worker, "in 200 days; every restart renews it", nil},
		{"v1.31.4", worker, "in 200 days; a restart would not", nil},

		{"v1.32.4", rancher, "this release does not renew it", []finding.Code{finding.CertificateExpiring}},
		{"v1.32.5", rancher, "a restart would renew it now", []finding.Code{finding.CertificateExpiring}},
	} {
		check(t, running(t, c.release, c.tree), c.line, c.codes...)
	}

	tree := files{server + "server-ca.crt": left(3000), server + "serving-kube-apiserver.crt": left(300)}
	check(t, running(t, "1.34", tree).WithServed(certs.Served{certs.APIServer: lasting(t, 3, 0)}), "in 3 days; a restart would renew it now", finding.CertificateExpiring)
	check(t, running(t, "1.34", tree).WithServed(certs.Served{certs.APIServer: lasting(t, 3, 1)}), "not from RKE2's CA", finding.CertificateExpiring)
	check(t, running(t, "1.34", tree).WithServed(certs.Served{certs.APIServer: lasting(t, 400, 1)}), "in 300 days")

	stuck := files{server + "dynamic-cert.json": fmt.Sprintf(`{"data": {"tls.crt": %q}}`, base64.StdEncoding.EncodeToString([]byte(left(-1))))}
	for release, isObstacle := range map[string]bool{"v1.32.5": true, "v1.32.6": false} {
		if found := aging.StartObstacles(running(t, release, stuck)); found.HasErrors() != isObstacle {
			t.Errorf("on %s the obstacles are %v", release, found)
		}
	}
}

func TestSnapshotsAreAsNewAsTheirSchedule(t *testing.T) {
	const folder = data + "server/db/snapshots/etcd-snapshot-a-"
	ago := func(span time.Duration) string { return fmt.Sprint(time.Now().Add(-span).Unix()) }
	overdue := []finding.Code{finding.SnapshotOverdue}
	for _, c := range []struct {
		memberFor time.Duration
		tree      files
		codes     []finding.Code
	}{
		{9 * day, files{folder + ago(2*day): ""}, overdue},
		{9 * day, files{folder + ago(2*day): "", folder + ago(time.Minute) + ".zip": ""}, nil},
		{9 * day, files{folder + ago(2*day): "", folder + ago(time.Minute) + ".part": "", folder + ago(-9*day): ""}, overdue},
		{9 * day, files{folder + ago(2*day): "", "config.yaml": "etcd-snapshot-schedule-cron: '@every 72h'"}, nil},
		{9 * day, files{"/backup/a-" + ago(time.Minute): "", "config.yaml": "etcd-snapshot-dir: /backup"}, nil},
		{9 * day, files{"config.yaml": "etcd-disable-snapshots: true"}, nil},
		{9 * day, files{}, overdue},
		{time.Minute, files{}, nil},
	} {
		const name = data + "server/db/etcd/name"
		c.tree[name] = "a"
		node, joined := running(t, "1.34", c.tree), time.Now().Add(-c.memberFor)
		if err := os.Chtimes(node.FS.Outside(name), joined, joined); err != nil {
			t.Fatal(err)
		}
		check(t, node, "", c.codes...)
	}
}

func TestADatabaseNearItsQuota(t *testing.T) {
	const file = data + "server/db/etcd/member/snap/db"
	for config, codes := range map[string][]finding.Code{"": {finding.DatabaseNearQuota}, "etcd-arg: quota-backend-bytes=8589934592": nil} {
		node := running(t, "1.34", files{"config.yaml": config, file: ""})
		if err := os.Truncate(node.FS.Outside(file), 1700<<20); err != nil {
			t.Fatal(err)
		}
		check(t, node, "", codes...)
	}
}
