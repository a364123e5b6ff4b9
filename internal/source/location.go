package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/windrow-batch/windrow/internal/flow"
)

// A server hands out the bytes of one remote object.
type server interface {
	// get asks for a Range, or for everything if span is empty. Its errors hold no
	// secret, and are marked with flow.ErrOutage if asking again may help.
	get(ctx context.Context, span string) (io.ReadCloser, http.Header, error)
}

// errNoSuchRange is a server's answer to a range that begins past the end.
var errNoSuchRange = errors.New("the server has no such range of it")

// envPrefix begins a location that names the variable in which the real URL is.
const envPrefix = "env:"

var schemePattern = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]*)://`)

func schemeOf(location string) string {
	return strings.ToLower(strings.TrimSuffix(schemePattern.FindString(location), "://"))
}

func isRemote(location string) bool {
	return schemeOf(location) != "" || strings.HasPrefix(location, envPrefix)
}

// serverOf refuses a location that may hold a secret, without repeating it. Once it
// has passed, a location is fit to store and show.
func serverOf(location string) (server, error) {
	switch scheme := schemeOf(location); scheme {
	case "":
		return webFromEnv(strings.TrimPrefix(location, envPrefix))
	case "http", "https":
		return publicWeb(location)
	case "s3":
		return parseS3(location)
	default:
		return nil, flow.Hint(fmt.Errorf("%s:// inputs are not supported", scheme), "give a path, or an s3://, https:// or http:// URL")
	}
}
