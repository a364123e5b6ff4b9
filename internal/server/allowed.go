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
	folders   []string // absolute, as the operator named them
	prefixes  []string // of URLs, each ending in a slash
	variables []string // as env:NAME
}

var (
	// remote matches whatever begins like a URL, so that no kind of location can pass for a relative path.
	remote = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:`)
	// variable matches a location whose URL is in the environment.
	variable    = regexp.MustCompile(`^env:\w+$`)
	secretParts = regexp.MustCompile(`(//)[^/]*@|\?.*`)
)

// Allow takes folders, which must exist, prefixes of URLs, and env:NAME locations.
func Allow(places []string) (Allowed, error) {
	var a Allowed
	for _, place := range places {
		if variable.MatchString(place) {
			a.variables = append(a.variables, place)
			continue
		}
		if remote.MatchString(place) {
			if !isPlainURL(place) || strings.ContainsAny(place, "?#") {
				return a, errors.New("a URL prefix needs a host or bucket, and takes no user, password, query or dots")
			}
			a.prefixes = append(a.prefixes, strings.TrimSuffix(place, "/")+"/")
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
	return append([]string{}, slices.Concat(a.folders, a.prefixes, a.variables)...)
}

// refuse words the refusal of a location. It is the same whether or not anything is there.
func (a Allowed) refuse(location string) error {
	if remote.MatchString(location) { // its user or its query may be secret
		location = secretParts.ReplaceAllString(location, "$1")
	}
	hint := "start the server with --allow-dir for its folder, or for the prefix of its URL"
	if places := a.places(); len(places) > 0 {
		hint = "it must lie under " + strings.Join(places, " or ") + ", also once links are followed; --allow-dir adds others"
	}
	return answered{flow.Hint(fmt.Errorf("%s is not in a place that this server allows", location), hint), http.StatusForbidden}
}

// holds reports whether a file or URL is allowed. A path is taken as the source will open it.
func (a Allowed) holds(location string) bool {
	if remote.MatchString(location) {
		return slices.Contains(a.variables, location) || isPlainURL(location) && slices.ContainsFunc(a.prefixes, func(prefix string) bool {
			// As it is written, since an object store takes a key without decoding it.
			return strings.HasPrefix(location, prefix)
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

// isPlainURL reports whether no server can see a way up in a URL, however it decodes the path.
func isPlainURL(location string) bool {
	u, err := url.Parse(location)
	return err == nil && u.Host != "" && u.User == nil && !strings.ContainsAny(u.Path, `\%`) &&
		!strings.Contains(u.Path, "/..") && !strings.Contains(location, "/../")
}
