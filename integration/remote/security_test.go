package remote

import (
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

func startNATS(t *testing.T, options *server.Options) (address string) {
	t.Helper()
	options.Host, options.Port, options.JetStream, options.StoreDir, options.NoSigs = "127.0.0.1", server.RANDOM_PORT, true, t.TempDir(), true
	options.AuthTimeout = rig.Patience.Seconds()
	srv, err := server.NewServer(options)
	rig.Must(t, err)
	srv.Start()
	t.Cleanup(srv.Shutdown)
	if !srv.ReadyForConnections(rig.Patience) {
		t.Fatal("NATS did not start")
	}
	return srv.Addr().String()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// operatorMode returns the options of a server that trusts an operator, and a user's credentials.
func operatorMode(t *testing.T, user nkeys.KeyPair) (*server.Options, []byte) {
	t.Helper()
	operator, system, account := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateAccount())
	resolver := &server.MemAccResolver{}
	for _, key := range []nkeys.KeyPair{system, account} {
		claims := jwt.NewAccountClaims(must(key.PublicKey()))
		if key == account {
			claims.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1}
		}
		rig.Must(t, resolver.Store(claims.Subject, must(claims.Encode(operator))))
	}
	options := &server.Options{TrustedKeys: []string{must(operator.PublicKey())}, AccountResolver: resolver, SystemAccount: must(system.PublicKey())}
	return options, must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account)), must(user.Seed())))
}

func TestNATSCredentialsAndTLS(t *testing.T) {
	s, want := rig.New(t), rig.Arxiv{Content: rig.Snapshot(t, 5, 20)}
	path := s.Write("snapshot.json", want.Content)
	authority, user := issue(t, "authority", nil), must(nkeys.CreateUser())
	client, trusted := issue(t, "client", authority), x509.NewCertPool()
	trusted.AddCert(authority.Leaf)
	operated, creds := operatorMode(t, user)
	var (
		byPassword = startNATS(t, &server.Options{Username: "me", Password: "hunter2/@"})
		byToken    = startNATS(t, &server.Options{Authorization: "hunter2"})
		byKey      = startNATS(t, &server.Options{Nkeys: []*server.NkeyUser{{Nkey: must(user.PublicKey())}}})
		byCreds    = startNATS(t, operated)
		byTLS      = startNATS(t, &server.Options{TLSVerify: true, TLSTimeout: 30, TLSConfig: &tls.Config{
			Certificates: []tls.Certificate{issue(t, "nats", authority).Certificate}, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
		}})
	)
	type settings = map[string]string
	for _, c := range []struct {
		url, refusal string
		env          settings
	}{
		{"nats://me:hunter2%2F%40@" + byPassword, "", nil},
		{"nats://hunter2@" + byToken, "", nil},
		{byKey, "", settings{"NATS_NKEY": save(t, must(user.Seed()))}},
		{byCreds, "", settings{"NATS_CREDS": save(t, creds)}},
		{"tls://" + byTLS, "", settings{"NATS_CA": authority.certFile, "NATS_CERT": client.certFile, "NATS_KEY": client.keyFile}},
		{"nats://me:hunter2@" + byPassword, "give the user and password", nil},
		{byCreds, "NATS_CREDS", nil},
		{byKey, "not to its content", settings{"NATS_NKEY": "hunter2"}},
		{"tls://hunter2@" + byToken, "turn TLS on", nil},
		{"tls://" + byTLS, "authority in NATS_CA", nil},
		{"tls://" + byTLS, "NATS_CERT and NATS_KEY", settings{"NATS_CA": authority.certFile}},
		{"tls://" + byTLS, "set together", settings{"NATS_CERT": client.certFile}},
	} {
		s.NATS = &rig.NATS{URL: c.url}
		restore := setenv(t, c.env)
		worker, run := s.Start("worker"), runArxiv(s, path)
		if restore(); c.refusal == "" {
			want.Check(s, run)
			worker.Kill()
		} else if run.Wait() == 0 || worker.Wait() == 0 {
			t.Errorf("%s was let in", c.url)
		}
		for _, p := range []*rig.Process{worker, run} {
			if strings.Contains(p.Says(c.refusal).Stderr()+p.Stdout(), "hunter2") {
				t.Errorf("%s shows a secret", p)
			}
		}
	}
}

func TestEmbeddedNATSIgnoresTheVariables(t *testing.T) {
	s, want := rig.New(t), rig.Arxiv{Content: rig.Snapshot(t, 6, 20)}
	defer setenv(t, map[string]string{"NATS_CA": issue(t, "authority", nil).certFile})()
	want.Check(s, runArxiv(s, s.Write("snapshot.json", want.Content)))
}

func TestPostgresTLS(t *testing.T) {
	t.Parallel()
	postgres, s, want := pgtest.NewServer(t), rig.Bare(t), rig.Arxiv{Content: rig.Snapshot(t, 7, 100)}
	s.DatabaseURL = postgres.URL
	with := func(query string) rig.Site {
		address, changed := must(url.Parse(postgres.URL)), s
		address.RawQuery = query
		changed.DatabaseURL = address.String()
		return changed
	}
	refused := func(query, hint string) {
		t.Helper()
		if with(query).Manager("list").Await(hint).Wait() == 0 {
			t.Errorf("%s was let in", query)
		}
	}
	refused("sslmode=require", "turn ssl on")

	// The server writes its own files, as it may run under another account.
	authority := issue(t, "authority", nil)
	own, client, folder := issue(t, "postgres", authority), issue(t, "postgres", authority), rig.Value[string](s, `SHOW data_directory`)
	for name, content := range map[string][]byte{
		"server.crt": own.certPEM, "server.key": own.keyPEM, "root.crt": authority.certPEM,
		"pg_hba.conf": []byte("hostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-full\n"),
	} {
		object := rig.Value[uint32](s, `SELECT lo_from_bytea(0, $1)`, content)
		rig.Value[int](s, `SELECT lo_export($1, $2)`, object, folder+"/"+name)
	}
	s.Exec(`COPY (SELECT WHERE false) TO PROGRAM 'chmod 600 server.key'`)
	s.Exec(`ALTER SYSTEM SET ssl = on`)
	s.Exec(`ALTER SYSTEM SET ssl_ca_file = 'root.crt'`)
	postgres.Stop(t)
	postgres.Start(t)

	trust, me := "&sslrootcert="+authority.certFile, "&sslcert="+client.certFile+"&sslkey="+client.keyFile
	secure := with("sslmode=verify-full" + trust + me)
	want.Check(secure, runArxiv(secure, s.Write("snapshot.json", want.Content)))
	refused("sslmode=disable", "the server wants TLS")
	refused("sslmode=verify-full"+trust, "sslcert and sslkey")
	for _, mode := range []string{"verify-ca", "verify-full"} {
		refused("sslmode="+mode+"&sslrootcert="+issue(t, "stranger", nil).certFile+me, "authority in sslrootcert")
	}
}
