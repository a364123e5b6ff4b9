package source

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/windrow-batch/windrow/internal/flow"
)

// webObject is an object on an HTTP server. Its URL may hold secrets.
type webObject struct{ url string }

var (
	// Any other parameter could be a signature or a key.
	harmlessQuery = regexp.MustCompile(`(?i)^((accessType|alt|dl|download|export|format|inline|output|raw|ref|version|versionId)(=[\w.-]*)?(&|$))*$`)
	variableName  = regexp.MustCompile(`^\w+$`)

	errRedirects = errors.New("the server redirects in a circle, or from https to http")

	webClient = &http.Client{Transport: newTransport(), CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > 10 || via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
			return errRedirects
		}
		next.Header.Del("Referer") // it would pass a signed query on
		return nil
	}}
)

// newTransport speaks HTTP/1.1, so that giving up a silent request gives up its connection too.
func newTransport() *http.Transport {
	return &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, MaxIdleConnsPerHost: 8, IdleConnTimeout: defaultSilence}
}

func publicWeb(location string) (server, error) {
	address, err := url.Parse(location)
	if err != nil || address.Host == "" {
		return nil, flow.Hint(errors.New("the input's URL is not well formed"), "write it as https://HOST/PATH, with special characters percent-encoded")
	}
	// A password with a slash in it is taken for a port and a path.
	if address.User != nil || address.Port() != "" && strings.Contains(location, "@") || !harmlessQuery.MatchString(address.RawQuery) {
		return nil, flow.Hint(errors.New("the input's URL has a user or a query, which may be secret, and locations are stored and shown"),
			"put the URL in an environment variable, for the manager and every worker, and give the input as env:NAME")
	}
	return webObject{location}, nil
}

func webFromEnv(name string) (server, error) {
	if !variableName.MatchString(name) {
		return nil, errors.New("env: takes the name of an environment variable, not the URL itself")
	}
	address, err := url.Parse(os.Getenv(name))
	if err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" {
		return nil, flow.Hint(fmt.Errorf("the environment variable %s does not hold an https:// or http:// URL", name),
			"set it for the manager and for every worker")
	}
	return webObject{address.String()}, nil
}

func (w webObject) get(ctx context.Context, span string) (io.ReadCloser, http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, w.url, nil)
	if err != nil {
		return nil, nil, networkError(err)
	}
	request.Header.Set("User-Agent", "windrow")
	request.Header.Set("Accept-Encoding", "identity")
	if span != "" {
		request.Header.Set("Range", span)
	}
	response, err := webClient.Do(request)
	if err != nil {
		return nil, nil, networkError(err)
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent && response.Header.Get("Content-Range") != "" {
		return response.Body, response.Header, nil
	}
	response.Body.Close()
	return nil, nil, statusError(response.StatusCode, http.StatusText(response.StatusCode),
		"if it takes a password or a signature, put the whole URL in an environment variable and give the input as env:NAME; renew one that has expired")
}

// statusError words a server's refusal; howToGetIn is the hint for one of access.
func statusError(status int, reason, howToGetIn string) error {
	switch status {
	case http.StatusRequestedRangeNotSatisfiable:
		return errNoSuchRange
	case http.StatusNotFound, http.StatusGone:
		return flow.Hint(fmt.Errorf("no such object (%d %s)", status, reason), "check the location")
	case http.StatusUnauthorized, http.StatusForbidden:
		return flow.Hint(fmt.Errorf("access is refused (%d %s)", status, reason), howToGetIn)
	}
	err := fmt.Errorf("the server answers %d %s", status, reason)
	if status >= 500 && status != http.StatusNotImplemented || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		return flow.Mark(flow.Hint(err, "try again when the server has recovered"), flow.ErrOutage)
	}
	return err
}

// networkError keeps only the text of a cause: a URL may be secret, and an
// unexpected EOF must not pass for the end of the input.
func networkError(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return flow.Hint(errors.New(err.Error()), "if the server has a private authority, name its certificate in SSL_CERT_FILE, or AWS_CA_BUNDLE for S3")
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return flow.Hint(errors.New(err.Error()), "check the name of the host")
	}
	if errors.Is(err, errRedirects) || errors.Is(err, http.ErrSchemeMismatch) {
		return err
	}
	cause, _, _ := strings.Cut(err.Error(), ` "`) // what is quoted may be the URL of a redirect
	return flow.Mark(flow.Hint(fmt.Errorf("the connection failed: %s", cause), "check that the server is up and can be reached"), flow.ErrOutage)
}
