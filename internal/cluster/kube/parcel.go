package kube

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdsa"
	"crypto/hpke"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// A policy's file travels in one Secret, encrypted with a key of its own. Each node's request has that key, encrypted for the node.
// docs/reference/security.md has the reasons.

// LargestParcel is the size of the largest file, in bytes. A Secret holds 1 MiB, and the rest is for the heading.
const LargestParcel = 1000 << 10

const (
	parcelName        = Manager + "-delivery"
	parcelPath        = "/api/v1/namespaces/kube-system/secrets/" + parcelName
	parcelRolePath    = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/roles/" + parcelName
	parcelBindingPath = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system/rolebindings/" + parcelName
	parcelField       = "parcel"
)

// Parcel is a policy's file on its way to the nodes.
type Parcel struct {
	// Name is the file's on the server that sends it, for findings.
	Name string `json:"name"`
	// Replaces is the file that the sender has as its own policy, and so has seen.
	Replaces store.FileDigest `json:"replaces,omitempty"`
	Data     []byte           `json:"-"`
}

// Shipment is a parcel that is in the cluster.
type Shipment struct {
	Digest string
	key    []byte
}

// ErrOtherParcel says that the cluster does not have the very bytes that a request names.
var ErrOtherParcel = errors.New("the file in the cluster is not the one that the request names")

// Ship puts a parcel in the cluster, and lets the nodes read it.
func (c *Client) Ship(ctx context.Context, parcel Parcel) (Shipment, error) {
	const keySize = 32
	shipment := Shipment{key: make([]byte, keySize)}
	_, _ = rand.Read(shipment.key) // It never fails.
	lock, err := lockWith(shipment.key)
	if err != nil {
		return Shipment{}, err
	}
	// JSON has no line break in it, so the heading is the first line.
	encrypted := lock.Seal(nil, nil, append([]byte(jsonText(&parcel)+"\n"), parcel.Data...), nil)
	shipment.Digest = digestOfParcel(encrypted)

	meta := metav1.ObjectMeta{Name: parcelName, Namespace: metav1.NamespaceSystem, Labels: map[string]string{managedByLabel: Manager}}
	secret := corev1.Secret{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: meta, Data: map[string][]byte{parcelField: encrypted}}
	role := rbacv1.Role{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "Role"},
		ObjectMeta: meta,
		Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{parcelName}, Verbs: []string{"get"}}},
	}
	binding := rbacv1.RoleBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: role.APIVersion, Kind: "RoleBinding"},
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: role.Kind, Name: parcelName},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: "system:nodes"}},
	}
	for _, write := range []call{applyCall(parcelRolePath, role), applyCall(parcelBindingPath, binding), applyCall(parcelPath, secret)} {
		if err := c.send(ctx, write); err != nil {
			return Shipment{}, fmt.Errorf("the file cannot be put in the cluster: %w", err)
		}
	}
	return shipment, nil
}

// Discard takes any parcel out of the cluster, and the nodes' right to read it.
func (c *Client) Discard(ctx context.Context) error {
	var errs []error
	for _, path := range []string{parcelPath, parcelBindingPath, parcelRolePath} {
		errs = append(errs, unlessMissing(c.send(ctx, call{verb: http.MethodDelete, path: path})))
	}
	return errors.Join(errs...)
}

// KeyFor encrypts a shipment's key for the kubelet's serving certificate that a node's report has.
// Others can write that report, so the certificate must be one that RKE2 has issued for that node.
func (c *Client) KeyFor(shipment Shipment, node Node) (*store.ParcelKey, error) {
	der, _ := base64.StdEncoding.DecodeString(node.Said().Certificate) // What is not base64 is no certificate either.
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, errors.New("its report has no certificate to encrypt the file for")
	}
	if _, err := certificate.Verify(x509.VerifyOptions{Roots: c.transport.TLSClientConfig.RootCAs}); err != nil {
		return nil, fmt.Errorf("the certificate in its report is not to be trusted: %w", err)
	}
	// One that comes of a CertificateSigningRequest is for system:node:NAME.
	public, isElliptic := certificate.PublicKey.(*ecdsa.PublicKey)
	if certificate.Subject.CommonName != node.Name || !isElliptic {
		return nil, errors.New("the certificate in its report is not the one that RKE2 gives its kubelet")
	}
	point, err := public.ECDH()
	if err != nil {
		return nil, err
	}
	recipient, err := hpke.NewDHKEMPublicKey(point)
	if err != nil {
		return nil, err
	}
	key, err := hpke.Seal(recipient, hpke.HKDFSHA256(), hpke.AES256GCM(), purposeOf(shipment.Digest), shipment.key)
	return &store.ParcelKey{Digest: shipment.Digest, Key: key}, err
}

// Receive reads the parcel that a request names, and opens it with the key of the kubelet's serving certificate.
func (c *Client) Receive(ctx context.Context, named store.ParcelKey, own *ecdsa.PrivateKey) (Parcel, error) {
	secret, err := get[struct{ Data map[string][]byte }](ctx, c, call{path: parcelPath})
	isReplaced := err == nil && digestOfParcel(secret.Data[parcelField]) != named.Digest
	if IsNotFound(err) || isReplaced {
		return Parcel{}, ErrOtherParcel
	}
	if err != nil {
		return Parcel{}, err
	}
	text, err := decrypt(secret.Data[parcelField], named, own)
	if err != nil {
		return Parcel{}, fmt.Errorf("%w, or is not for this node's present key", ErrOtherParcel)
	}
	heading, data, _ := bytes.Cut(text, []byte("\n"))
	parcel := Parcel{Data: data}
	err = json.Unmarshal(heading, &parcel)
	return parcel, err
}

func decrypt(encrypted []byte, named store.ParcelKey, own *ecdsa.PrivateKey) ([]byte, error) {
	scalar, err := own.ECDH()
	if err != nil {
		return nil, err
	}
	recipient, err := hpke.NewDHKEMPrivateKey(scalar)
	if err != nil {
		return nil, err
	}
	key, err := hpke.Open(recipient, hpke.HKDFSHA256(), hpke.AES256GCM(), purposeOf(named.Digest), named.Key)
	if err != nil {
		return nil, err
	}
	lock, err := lockWith(key)
	if err != nil {
		return nil, err
	}
	return lock.Open(nil, nil, encrypted, nil)
}

func lockWith(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func digestOfParcel(encrypted []byte) string { return fmt.Sprintf("%x", sha256.Sum256(encrypted)) }

// purposeOf keeps a key that was encrypted for anything else from passing for a parcel's.
func purposeOf(digest string) []byte { return []byte(Manager + " parcel " + digest) }
