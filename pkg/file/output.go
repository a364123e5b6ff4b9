package file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/windrow-batch/windrow/pkg/step"
)

// Output describes the files that [Publish] makes. Only Path is needed.
type Output struct {
	// Path names the file, or with an ItemLimit is the prototype of the names:
	// out.csv gives out-00001.csv, out-00002.csv and so on. If it ends in .gz or
	// .zst, each file is compressed. Its folder is created if it is missing, and
	// the manager and all workers must see that folder at the same place.
	Path string

	// ItemLimit is how many items each file but the last holds, however the work
	// was partitioned. With none, everything goes in one file.
	ItemLimit int
	// RollAtChunkBoundary never divides a chunk: a file is finished once it holds
	// at least ItemLimit items. Where files end then depends on where chunks did.
	RollAtChunkBoundary bool
	// Suffix returns what goes before the extension in the name of a file, whose
	// index is counted from 1.
	Suffix func(index int) string

	// Header begins each file. Footer ends it, and is told how many items it holds.
	// Both are written as they are, so they need their own line ends.
	Header string
	Footer func(items int64) string
	// EvenIfEmpty makes one file, of Header and Footer alone, when there are no items.
	EvenIfEmpty bool

	// Manifest has a [Manifest] written, after all the files, to Path + ".manifest.json".
	Manifest bool
	// Overwrite replaces the files of an earlier output to Path, and removes those
	// that the new one has no successor for. Without it they are refused.
	Overwrite bool
	// Unsaved keeps no state until a partition is complete, so one that is
	// interrupted is done again from its start. It spares a wait for the disk in
	// each chunk, and suits a reader that cannot resume.
	Unsaved bool
}

// Manifest lists the files of an output, in order. It is stored as JSON.
type Manifest struct {
	Items int64          `json:"items"`
	Files []ManifestFile `json:"files"`
}

// ManifestFile describes one file as it is stored, after any compression.
type ManifestFile struct {
	Name   string `json:"name"` // in the manifest's folder
	Items  int64  `json:"items"`
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
}

// settled returns o with an absolute Path, or says what is wrong with it.
func (o Output) settled() (Output, error) {
	_, base := filepath.Split(o.Path)
	switch {
	case base == "" || base == "." || base == "..":
		return o, step.Hint(fmt.Errorf("the output path %q names no file", o.Path), "give a file name, such as out/orders.csv")
	case strings.Contains(o.Path, "://"):
		return o, step.Hint(errors.New("the output path is a URL"), "name a file on a disk that the workers share")
	case o.ItemLimit < 0:
		return o, fmt.Errorf("the item limit of %s is negative", o.Path)
	case o.ItemLimit == 0 && (o.RollAtChunkBoundary || o.Suffix != nil):
		return o, fmt.Errorf("%s has no ItemLimit, which RollAtChunkBoundary and Suffix need", o.Path)
	case slices.Contains([]string{".zip", ".bz2", ".xz", ".lz4"}, strings.ToLower(filepath.Ext(base))):
		return o, step.Hint(fmt.Errorf("%s: cannot write %s files", o.Path, filepath.Ext(base)), "end the name in .gz or .zst to compress it")
	}
	taken := map[string]bool{}
	for i := range min(o.ItemLimit, 1) + 1 { // two names show most mistakes in a Suffix
		if _, err := o.claimName(i+1, taken); err != nil {
			return o, err
		}
	}
	var err error
	o.Path, err = filepath.Abs(o.Path)
	return o, err
}

// packing is the extension that asks for compression, in lower case, or "".
func (o Output) packing() string {
	if ext := strings.ToLower(filepath.Ext(o.Path)); ext == ".gz" || ext == ".zst" {
		return ext
	}
	return ""
}

func (o Output) folder() string       { return filepath.Dir(o.Path) }
func (o Output) manifestName() string { return filepath.Base(o.Path) + ".manifest.json" }

func (o Output) name(index int) string {
	base := filepath.Base(o.Path)
	if o.ItemLimit == 0 {
		return base
	}
	plain := base[:len(base)-len(o.packing())]
	stem := len(plain) - len(filepath.Ext(plain))
	if o.Suffix != nil {
		return base[:stem] + o.Suffix(index) + base[stem:]
	}
	return fmt.Sprintf("%s-%05d%s", base[:stem], index, base[stem:])
}

// claimName returns the name of a file, and adds it to those that are taken.
func (o Output) claimName(index int, taken map[string]bool) (string, error) {
	name := o.name(index)
	if taken[name] || filepath.Base(name) != name {
		return "", step.Hint(fmt.Errorf("file %d of %s would be named %q", index, o.Path, name),
			"have Suffix return a different text for each index, with no slash in it")
	}
	taken[name] = true
	return name, nil
}

var number = regexp.MustCompile(`\d+`)

// maxStrayIndex keeps a name with a date, such as out-20240131.csv, from being
// taken for one of a series that it does not continue.
const maxStrayIndex = 99_999

// existing returns the names in o's folder that an output to o.Path may have
// made, the manifest first. The first known files are looked for even after a gap.
func (o Output) existing(known int) ([]string, error) {
	entries, err := os.ReadDir(o.folder())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	present := make(map[string]fs.DirEntry, len(entries))
	for _, entry := range entries {
		present[entry.Name()] = entry
	}
	var found []string
	var odd error
	take := func(name string) bool {
		entry, ok := present[name]
		if ok {
			found = append(found, name)
			delete(present, name)
			if !entry.Type().IsRegular() {
				odd = step.Hint(fmt.Errorf("%s is a folder, a link or a device, and not a plain file", filepath.Join(o.folder(), name)),
					"name another file to write")
			}
		}
		return ok
	}
	take(o.manifestName())
	for index := 1; take(o.name(index)) || index <= known; index++ {
		continue
	}
	// Whoever consumes the files may have taken the first ones away.
	for _, entry := range entries {
		for _, digits := range number.FindAllString(entry.Name(), -1) {
			if index, _ := strconv.Atoi(digits); index > 0 && index <= maxStrayIndex && o.name(index) == entry.Name() {
				take(entry.Name())
			}
		}
	}
	return found, odd
}

// refusal is the error for files that are in the way, or nil if none is.
func (o Output) refusal(names []string) error {
	if len(names) == 0 || o.Overwrite {
		return nil
	}
	more := ""
	if len(names) == 2 {
		more = ", as does " + names[0]
	} else if len(names) > 2 {
		more = fmt.Sprintf(", as do %d more files of that output", len(names)-1)
	}
	return step.Hint(fmt.Errorf("%s already exists%s", filepath.Join(o.folder(), names[len(names)-1]), more),
		"move the old output away, write to another path, or replace it: --overwrite for an export, overwrite: true in a job file, Output.Overwrite in Go")
}
