package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/windrow-batch/windrow/internal/flow"
)

// roleVariable allows asking the cloud's metadata address for credentials.
const roleVariable = "WINDROW_S3_USE_ROLE"

const s3Access = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or " + roleVariable +
	"=1 for this machine's role; check the key too, as S3 also refuses access to one that does not exist"

// s3Object is a key in a bucket. As in the AWS tools, the key is not percent-encoded.
type s3Object struct {
	client      *minio.Core
	bucket, key string
}

var signedQuery = regexp.MustCompile(`(?i)[?&](x-amz-|signature=|awsaccesskeyid=)`)

func parseS3(location string) (s3Object, error) {
	bucket, key, _ := strings.Cut(location[len("s3://"):], "/")
	if strings.ContainsAny(bucket, ":@") || signedQuery.MatchString(location) {
		return s3Object{}, flow.Hint(errors.New("an s3:// location cannot hold credentials, a port or a signature, as locations are stored and shown"),
			"write it as s3://BUCKET/KEY, and set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL")
	}
	if s3utils.CheckValidBucketName(bucket) != nil || s3utils.CheckValidObjectName(key) != nil || strings.HasSuffix(key, "/") {
		return s3Object{}, flow.Hint(fmt.Errorf("%s does not name an object", location), "write it as s3://BUCKET/KEY")
	}
	client, err := s3Client()
	return s3Object{client, bucket, key}, err
}

// s3Settings is what the environment says about S3.
type s3Settings struct{ endpoint, region, authorities, keyID, profile, role string }

// s3Clients keeps connections, temporary credentials and the regions of buckets.
var s3Clients sync.Map

func s3Client() (*minio.Core, error) {
	settings := s3Settings{
		endpoint:    cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"),
		region:      cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		authorities: os.Getenv("AWS_CA_BUNDLE"), keyID: os.Getenv("AWS_ACCESS_KEY_ID"),
		profile: os.Getenv("AWS_PROFILE"), role: os.Getenv(roleVariable),
	}
	if client, ok := s3Clients.Load(settings); ok {
		return client.(*minio.Core), nil //nolint:errcheck // the map holds nothing else
	}
	client, err := settings.connect()
	if err == nil {
		s3Clients.Store(settings, client)
	}
	return client, err
}

func (s s3Settings) connect() (*minio.Core, error) {
	endpoint, err := url.Parse(s.endpoint)
	if err != nil || endpoint.Scheme != "https" && endpoint.Scheme != "http" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, flow.Hint(errors.New("AWS_ENDPOINT_URL cannot be used"), "write it as https://HOST:PORT, with no user and no path")
	}
	transport := newTransport()
	if s.authorities != "" {
		certificates, err := os.ReadFile(s.authorities)
		if err != nil {
			return nil, fmt.Errorf("AWS_CA_BUNDLE: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("AWS_CA_BUNDLE: %s holds no PEM certificate", s.authorities)
		}
	}
	if s.profile != "" && s.keyID == "" {
		// The chain would go on as nobody. The parser's message may quote a secret.
		if _, err := new(credentials.FileAWSCredentials).RetrieveWithCredContext(nil); err != nil {
			return nil, flow.Hint(fmt.Errorf("the AWS profile %q gives no credentials", s.profile),
				"check AWS_PROFILE and ~/.aws/credentials; if it uses single sign-on, log in again")
		}
	}
	return minio.NewCore(endpoint.Host, &minio.Options{
		Creds: credentials.NewChainCredentials(s.providers()), Secure: endpoint.Scheme == "https", Region: s.region, Transport: transport,
		MaxRetries: 2, // the second is for a bucket that turns out to be in another region
	})
}

func (s s3Settings) providers() []credentials.Provider {
	providers := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	if s.role == "1" {
		providers = append(providers, &credentials.IAM{})
	}
	return providers
}

func (o s3Object) get(ctx context.Context, span string) (io.ReadCloser, http.Header, error) {
	var options minio.GetObjectOptions
	if span != "" {
		options.Set("Range", span)
	}
	body, _, header, err := o.client.GetObject(ctx, o.bucket, o.key, options)
	if err != nil {
		return nil, nil, s3Error(err)
	}
	return body, header, nil
}

func s3Error(err error) error {
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	switch {
	case !answered:
		return networkError(err)
	case answer.StatusCode == 0:
		return flow.Hint(fmt.Errorf("the answer is not that of an S3 server: %w", err), "check AWS_ENDPOINT_URL")
	case answer.StatusCode == http.StatusMovedPermanently, answer.Code == minio.AuthorizationHeaderMalformed:
		return flow.Hint(errors.New("the bucket is in another region"), "correct AWS_REGION, or unset it to have the region looked up")
	case answer.Code == "ExpiredToken", answer.Code == "InvalidToken":
		return statusError(http.StatusForbidden, answer.Code, "renew the credentials")
	}
	return statusError(answer.StatusCode, answer.Code, s3Access)
}

// findS3 lists the keys under the part of a pattern that has no wildcard.
func (f Files) findS3(ctx context.Context, pattern string) ([]string, error) {
	o, err := parseS3(pattern)
	if err != nil {
		return nil, err
	}
	wildcard := strings.IndexAny(o.key, `*?[`)
	if wildcard < 0 {
		return []string{pattern}, nil
	}
	var keys []string
	err = f.fetcher(ctx, pattern, o, describeTries).retryWatched(func(ctx context.Context, alive func()) error {
		keys = nil
		options := minio.ListObjectsOptions{Prefix: o.key[:wildcard], Recursive: strings.Contains(o.key[wildcard:], "/")}
		for entry := range o.client.ListObjectsIter(ctx, o.bucket, options) {
			if alive(); entry.Err != nil {
				return s3Error(entry.Err)
			}
			if entry.Key == o.key { // even if its name looks like a pattern
				keys = []string{entry.Key}
				return nil
			}
			matches, _ := path.Match(o.key, entry.Key) // a malformed pattern matches nothing
			if matches && !strings.HasSuffix(entry.Key, "/") && (!hidden(entry.Key) || hidden(o.key)) {
				keys = append(keys, entry.Key)
			}
		}
		return ctx.Err() // which ends a listing without a word
	})
	if err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return nil, flow.Hint(fmt.Errorf("no object matches %s", pattern), "check the pattern; a wildcard does not match a slash")
	}
	slices.Sort(keys)
	for i, key := range keys {
		keys[i] = "s3://" + o.bucket + "/" + key
	}
	return keys, nil
}
