package observe

import (
	"crypto/ecdsa"
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"errors"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// PolicyFile names the bytes of the node's steward.yaml.
func (m Machine) PolicyFile() store.FileDigest {
	return store.DigestOfFile(m.Files.Read(policy.Path).Data)
}

// Delivered is the delivery that the node has its steward.yaml from. It is nil if there was none, or if someone has changed the file since.
func (r Run) Delivered() *store.Delivery {
	if len(r.State.Deliveries) == 0 {
		return nil
	}
	return r.State.Deliveries.Of(r.PolicyFile())
}

// kubeletServing is the pair that a delivery is encrypted for. RKE2 issues it on every node, and no request through the API gives its like.
const kubeletServing = "agent/serving-kubelet"

// DeliveryCertificate is that pair's certificate in base64, or "".
func (m Machine) DeliveryCertificate() string {
	block, _ := pem.Decode(m.FS.Read(m.Base.DataPath(kubeletServing + ".crt")).Data)
	if block == nil {
		return ""
	}
	return base64.StdEncoding.EncodeToString(block.Bytes)
}

// DeliveryKey is that pair's key.
func (m Machine) DeliveryKey() (*ecdsa.PrivateKey, error) {
	pair, err := m.keyPair(kubeletServing)
	if err != nil {
		return nil, err
	}
	key, isElliptic := pair.PrivateKey.(*ecdsa.PrivateKey)
	if !isElliptic {
		return nil, errors.New("the kubelet's serving key is not of the kind that RKE2 makes")
	}
	return key, nil
}

// Authority is the cluster's client CA with its key, which only root on a server can read.
func (m Machine) Authority() (tls.Certificate, error) { return m.keyPair("server/tls/client-ca") }

func (m Machine) keyPair(stem string) (tls.Certificate, error) {
	certificate, key := m.FS.Read(m.Base.DataPath(stem+".crt")), m.FS.Read(m.Base.DataPath(stem+".key"))
	if certificate.Err != nil || key.Err != nil {
		return tls.Certificate{}, errors.New("cannot read " + certificate.Path + " and its key")
	}
	return tls.X509KeyPair(certificate.Data, key.Data)
}
