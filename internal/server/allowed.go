package server

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/windrow-batch/windrow/internal/flow"
)

// Allowed is where the files of a run that is asked for over HTTP may lie. The zero value allows none.
type Allowed struct {
	folders  []string // absolute, as the operator named them
	prefixes []*url.URL
}

var remote = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)

// Allow takes folders, which must exist, and prefixes of URLs.
func Allow(places []string) (Allowed, error) {
	var a Allowed
	for _, place := range places {
		if remote.MatchString(place) {
			prefix, ok := plainURL(place)
			if !ok || prefix.RawQuery != "" {
				return a, errors.New("a URL prefix needs a host or bucket, and takes no user, password, query or dots")
			}
			prefix.Path = strings.TrimSuffix(prefix.Path, "/") + "/"
			a.prefixes = append(a.prefixes, prefix)
			continue
		}
		if info, err := os.Stat(place); err != nil || !info.IsDir() {
			return a, fmt.Errorf("%q is not a folder", place)
		}
		folder, err := filepath.Abs(place)
		if err != nil {
			return a, err
		}
		a.folders = append(a.folders, folder)
	}
	return a, nil
}

func (a Allowed) places() []string {
	places := append([]string{}, a.folders...)
	for _, prefix := range a.prefixes {
		places = append(places, prefix.String())
	}
	return places
}

// refuse words the refusal of a location. It is the same whether or not anything is there.
func (a Allowed) refuse(location string) error {
	hint := "start the server with --allow-dir for its folder, or for the prefix of its URL"
	if places := a.places(); len(places) > 0 {
		hint = "it must lie under " + strings.Join(places, " or ") + ", also once links are followed; --allow-dir adds others"
	}
	return answered{flow.Hint(fmt.Errorf("%s is not in a place that this server allows", location), hint), http.StatusForbidden}
}

// holds reports whether a file or URL is allowed. A path is taken as the source will open it.
func (a Allowed) holds(location string) bool {
	if remote.MatchString(location) {
		u, ok := plainURL(location)
		return ok && slices.ContainsFunc(a.prefixes, func(prefix *url.URL) bool {
			return u.Scheme == prefix.Scheme && u.Host == prefix.Host && strings.HasPrefix(u.Path, prefix.Path)
		})
	}
	path, err := filepath.Abs(location)
	if err == nil {
		path, err = resolve(path)
	}
	return err == nil && slices.ContainsFunc(a.folders, func(folder string) bool {
		folder, err := filepath.EvalSymlinks(folder) // each time, as it may be a link that is moved on
		if err != nil {
			return false
		}
		below, err := filepath.Rel(folder, path)
		return err == nil && filepath.IsLocal(below)
	})
}

// holdsPattern reports whether all that a clean, absolute pattern matches is allowed.
// It goes a level at a time, so that no folder is listed before it has been checked.
func (a Allowed) holdsPattern(pattern string) bool {
	if !strings.ContainsAny(pattern, `*?[\`) {
		return a.holds(pattern)
	}
	if !a.holdsPattern(filepath.Dir(pattern)) {
		return false
	}
	matches, _ := filepath.Glob(pattern) // the source reports a malformed pattern
	return !slices.ContainsFunc(matches, func(match string) bool { return !a.holds(match) })
}

// resolve follows the links in a path whose end need not exist. A link to nowhere is an error.
func resolve(path string) (string, error) {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return filepath.EvalSymlinks(path)
	}
	folder, err := resolve(filepath.Dir(path))
	return filepath.Join(folder, filepath.Base(path)), err
}

// plainURL parses a URL in which no server can see a way up, however it decodes the path.
func plainURL(location string) (*url.URL, bool) {
	u, err := url.Parse(location)
	if err != nil || u.Host == "" || u.User != nil || strings.ContainsAny(u.Path, `\%`) {
		return nil, false
	}
	return u, !slices.ContainsFunc(strings.Split(u.Path, "/"), func(part string) bool { return part == "." || strings.HasPrefix(part, "..") })
}
