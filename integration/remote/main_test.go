// Package remote tests what the programs connect to: object stores, secured servers and a
// pooler. Every server is the test's own, on loopback.
package remote

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	exitFailed = iota + 1
	exitRefused
)

// setenv gives the programs that start from now on these settings, and none of the
// person's own. A test calls it, and starts its programs, before it turns parallel.
func setenv(t *testing.T, settings map[string]string) (restore func()) {
	t.Helper()
	before := os.Environ()
	os.Clearenv()
	set := func(name, value string) { rig.Must(t, os.Setenv(name, value)) } //nolint:usetesting // t.Setenv rules out t.Parallel
	for _, setting := range before {
		if name, value, _ := strings.Cut(setting, "="); name == "PATH" || name == "TMPDIR" {
			set(name, value)
		}
	}
	set("HOME", t.TempDir())
	for name, value := range settings {
		set(name, value)
	}
	return func() {
		os.Clearenv()
		for _, setting := range before {
			name, value, _ := strings.Cut(setting, "=")
			set(name, value)
		}
	}
}

func runArxiv(s rig.Site, location string, more ...string) *rig.Process {
	return s.Manager(append([]string{"run", "arxiv", "file=" + location, "--json", "--partitions=3", "--chunk-size=20"}, more...)...)
}

// awaitMidRun waits until an owned partition has committed rows, and a transaction is held.
func awaitMidRun(s rig.Site, trap *rig.Trap, run *rig.Process) {
	trap.Await(run)
	s.Await(`SELECT EXISTS (SELECT FROM windrow.windrow_partition WHERE status = 'STARTED' AND written > 0)`)
}

const rawChunk = `(?i)COPY .*text_json`

func expectRetaken(t *testing.T, s rig.Site) {
	t.Helper()
	if !rig.Value[bool](s, `SELECT max(attempts) > 1 FROM windrow.windrow_partition`) {
		t.Error("no partition was claimed again")
	}
}

func save(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	rig.Must(t, os.WriteFile(path, content, 0o600))
	return path
}

// identity is a certificate for 127.0.0.1, good for a server or a client, with its key.
type identity struct {
	tls.Certificate
	certPEM, keyPEM   []byte
	certFile, keyFile string
}

// issue makes an authority if by is nil.
func issue(t *testing.T, name string, by *identity) *identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: by == nil, BasicConstraintsValid: true,
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if by != nil {
		signer = by.Certificate
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	rig.Must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	rig.Must(t, err)
	id := &identity{
		certPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		keyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}
	id.Certificate, err = tls.X509KeyPair(id.certPEM, id.keyPEM)
	rig.Must(t, err)
	id.certFile, id.keyFile = save(t, id.certPEM), save(t, id.keyPEM)
	return id
}
