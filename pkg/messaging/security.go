package messaging

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/windrow-batch/windrow/internal/flow"
)

// security returns the options that the environment asks for. Each variable names a file.
func security() ([]nats.Option, error) {
	for _, name := range []string{"NATS_CREDS", "NATS_NKEY", "NATS_CA", "NATS_CERT", "NATS_KEY"} {
		if path := os.Getenv(name); path != "" {
			// The value is not shown, as it may be the secret itself.
			if _, err := os.ReadFile(path); err != nil {
				return nil, flow.Hint(fmt.Errorf("the file in %s cannot be read: %w", name, errors.Unwrap(err)), "set it to the path of a file, not to its content")
			}
		}
	}
	var options []nats.Option
	if path := os.Getenv("NATS_CREDS"); path != "" {
		options = append(options, nats.UserCredentials(path))
	}
	if path := os.Getenv("NATS_NKEY"); path != "" {
		option, err := nats.NkeyOptionFromSeed(path)
		if err != nil {
			return nil, flow.Hint(fmt.Errorf("NATS_NKEY: %w", err), "name a file that holds a user's seed, which begins with SU")
		}
		options = append(options, option)
	}
	if path := os.Getenv("NATS_CA"); path != "" {
		options = append(options, nats.RootCAs(path))
	}
	certificate, key := os.Getenv("NATS_CERT"), os.Getenv("NATS_KEY")
	if (certificate == "") != (key == "") {
		return nil, errors.New("NATS_CERT and NATS_KEY must be set together")
	}
	if certificate != "" {
		options = append(options, nats.ClientCert(certificate, key))
	}
	return options, nil
}

func connectHint(err error) string {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch text := strings.ToLower(err.Error()); {
	case untrusted:
		return "name the certificate of the server's authority in NATS_CA, and use a host name that the server's certificate has"
	case errors.Is(err, nats.ErrSecureConnWanted):
		return "turn TLS on in the server, or use nats:// and unset NATS_CA and NATS_CERT"
	case strings.Contains(text, "authorization"), strings.Contains(text, "authentication"):
		return "give the user and password or the token in the URL, or name a file in NATS_CREDS or NATS_NKEY"
	case strings.Contains(text, "tls"), strings.Contains(text, "certificate"):
		return "check NATS_CA; if the server wants a client certificate, set NATS_CERT and NATS_KEY"
	}
	return "check that the server is up and that --nats-url or NATS_URL is right; with neither, the manager runs its own"
}
