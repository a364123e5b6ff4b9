package file

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func appendInt(dst []byte, n int) ([]byte, error) { return strconv.AppendInt(dst, int64(n), 10), nil }

func rollingOf[T any](encode func([]byte, T) ([]byte, error)) *rolling[T] {
	return Rolling(encode).(*rolling[T]) //nolint:errcheck // it makes no other kind
}

func countFooter(items int64) string { return fmt.Sprintf("](%d)", items) }

// folderHolds fails t unless folder's files, apart from any stage, are exactly want.
func folderHolds(t testing.TB, folder string, want map[string]string) {
	t.Helper()
	if got := filesIn(t, folder); !maps.Equal(got, want) {
		t.Fatalf("the folder holds %q, want %q", got, want)
	}
}

func filesIn(t testing.TB, folder string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(folder)
	noError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		if !entry.IsDir() {
			content, err := os.ReadFile(filepath.Join(folder, entry.Name()))
			noError(t, err)
			files[entry.Name()] = string(content)
		}
	}
	return files
}

func series(contents ...string) map[string]string {
	files := map[string]string{}
	for i, content := range contents {
		files[fmt.Sprintf("out-%05d.txt", i+1)] = content
	}
	return files
}

// staged is one step in a Publish, staged as the manager would.
type staged struct {
	Output
	t     testing.TB
	env   *step.Env
	stage flow.Stage
	node  *flow.Node
}

func stageStep(t testing.TB, o Output, s step.Step[int]) *staged {
	t.Helper()
	if !filepath.IsAbs(o.Path) {
		o.Path = filepath.Join(t.TempDir(), o.Path)
	}
	node := Publish(func(context.Context, *step.Env, int) (Output, error) { return o, nil }, s).Node
	env := steptest.Env(t)
	stages, err := node.Output.Stage(t.Context(), (*flow.Env)(env), nil, nil)
	noError(t, err)
	env.Engine.Stages = stages
	return &staged{o, t, env, stages[0], node}
}

func stageOutput(t testing.TB, o Output) *staged {
	return stageStep(t, o, counting(step.Same, appendInt))
}

// counting writes the numbers from 1 to its argument.
func counting(process func(context.Context, int) (int, error), encode func([]byte, int) ([]byte, error)) step.Step[int] {
	return step.Chunk("test", func(last int) step.Pipeline {
		return step.Pipe(step.ReaderFunc(func(_ context.Context, at int) (int, int, error) {
			if at == last {
				return 0, at, step.ErrEnd
			}
			return at + 1, at + 1, nil
		}), process, Rolling(encode))
	})
}

func (s *staged) run(last int, opts steptest.Options) steptest.Result[int] {
	opts.Env, opts.OwnWriter = s.env, true
	return steptest.Run[int](s.t, step.Step[int]{Ref: flow.Ref{Node: s.node.Step("test")}}, last, opts)
}

// liveTx stands for the transaction of a manager that has not been replaced.
type liveTx struct{ pgx.Tx }

func (liveTx) Exec(context.Context, string, ...any) (pgconn.CommandTag, error) {
	return pgconn.CommandTag{}, nil
}

func (s *staged) publish() error {
	s.env.Engine.Token = rand.Text()
	return s.node.Output.Publish(s.t.Context(), (*flow.Env)(s.env), liveTx{}, nil, []flow.Stage{s.stage})
}

// recording notes the last checkpoint of a writer that is driven without a step.
type recording struct {
	*rolling[int]
	last *Rolled
}

func (r recording) Checkpoint() Rolled {
	*r.last = r.rolling.Checkpoint()
	return *r.last
}

func TestRollingAtEveryCheckpoint(t *testing.T) {
	t.Parallel()
	uneven := [][]int{{1, 2, 3}, {4}, {5}, {6, 7, 8, 9}}
	for name, c := range map[string]struct {
		output Output
		chunks [][]int
		want   map[string]string
	}{
		"exact":             {Output{ItemLimit: 2}, uneven, series("12", "34", "56", "78", "9")},
		"at chunk ends":     {Output{ItemLimit: 2, RollAtChunkBoundary: true}, uneven, series("123", "45", "6789")},
		"a multiple":        {Output{ItemLimit: 2}, [][]int{{1, 2, 3, 4}}, series("12", "34")},
		"no items":          {Output{ItemLimit: 2, Header: "["}, [][]int{{}}, series()},
		"no items or limit": {Output{Header: "["}, nil, series()},
		"no overshoot":      {Output{ItemLimit: 4}, [][]int{{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {9}}, series("0123", "4567", "89")},
		"one footer":        {Output{Header: "[", Footer: countFooter}, [][]int{{1, 2, 3, 4, 5}, {6, 7, 8}}, map[string]string{"out.txt": "[12345678](8)"}},
		"counted footers":   {Output{ItemLimit: 3, Header: "[", Footer: countFooter}, [][]int{{1, 2}, {3, 4, 5}}, series("[123](3)", "[45](2)")},
		"own suffix": {
			Output{ItemLimit: 1, Suffix: func(i int) string { return "." + string(rune('a'+i-1)) }},
			[][]int{{1, 2}}, map[string]string{"out.a.txt": "1", "out.b.txt": "2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.output.Path = "out.txt"
			got := steptest.CheckWriter(t, c.chunks, func() steptest.Target[int, Rolled, map[string]string] {
				s, last := stageOutput(t, c.output), new(Rolled)
				return steptest.Target[int, Rolled, map[string]string]{
					Env:    s.env,
					Writer: func() step.Writer[int, Rolled] { return recording{rollingOf(appendInt), last} },
					Output: func() map[string]string {
						folderHolds(t, s.folder(), nil)
						noError(t, endingsOf("test").Set(s.env, ending{Rolled: *last}))
						steptest.Complete(t, s.env)
						noError(t, s.publish())
						return filesIn(t, s.folder())
					},
				}
			})
			if !maps.Equal(got, c.want) {
				t.Errorf("files = %q, want %q", got, c.want)
			}
		})
	}
}

func TestRollingGivesTheSameBytesAfterCrashes(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"out.txt", "out.txt.gz", "out.txt.zst"} {
		const last = 400_000 // more than one buffer in a file
		var want map[string]string
		for i, opts := range []steptest.Options{{}, {CrashBeforeCommit: []int{1, 3}, CrashAfterCommit: []int{2, 4, 5}}} {
			s := stageStep(t, Output{Path: path, ItemLimit: 250_000, Header: "[", Footer: countFooter, Manifest: true},
				counting(step.Same, appendInt).With(step.Options{ChunkItems: 70_001 - 9_000*i}))
			if result := s.run(last, opts); result.Err != nil || result.Crashes != 5*i {
				t.Fatalf("%s: %d crashes, %v", path, result.Crashes, result.Err)
			}
			noError(t, s.publish())
			if got := filesIn(t, s.folder()); want == nil {
				want = got
			} else if len(got) != 3 || !maps.Equal(got, want) {
				t.Errorf("%s: the files %q differ after crashes", path, slices.Collect(maps.Keys(got)))
			}
		}
	}
}

func TestFilesEndWithinBundlesThatSpanBlocks(t *testing.T) {
	t.Parallel()
	const last, limit, perChunk = 900_000, 350_001, 400_000 // a chunk is one bundle, and more than a block
	bundled := step.Chunk("test", func(int) step.Pipeline {
		r := &runs{last: last}
		return step.PipeBundles(r, step.Same, r.bundle, RollingBundles(func(dst []byte, run *[2]int) ([]byte, bool, error) {
			run[0]++
			dst, err := appendInt(dst, run[0])
			return dst, run[0] < run[1], err
		}))
	}).With(step.Options{ChunkItems: perChunk})
	for atChunks, perFile := range map[bool]int{false: limit, true: perChunk} {
		s := stageStep(t, Output{Path: "out.txt", ItemLimit: limit, RollAtChunkBoundary: atChunks}, bundled)
		if result := steptest.Run[[2]int](t, step.Step[int]{Ref: flow.Ref{Node: s.node.Step("test")}}, last,
			steptest.Options{Env: s.env, OwnWriter: true, CrashBeforeCommit: []int{2}}); result.Err != nil || result.Counts.Written != last {
			t.Fatalf("%d written, error %v", result.Counts.Written, result.Err)
		}
		noError(t, s.publish())
		var want [3]strings.Builder
		for n := range last {
			want[n/perFile].WriteString(strconv.Itoa(n + 1))
		}
		if !maps.Equal(filesIn(t, s.folder()), series(want[0].String(), want[1].String(), want[2].String())) {
			t.Errorf("the files do not hold %d numbers each, in order", perFile)
		}
	}
}

// runs yields the numbers up to last, as those above one bound and up to another.
type runs struct{ at, last int }

func (r *runs) Checkpoint() int { return r.at }
func (r *runs) Close() error    { return nil }

func (r *runs) Open(_ context.Context, _ *step.Env, from int) error {
	r.at = from
	return nil
}

func (r *runs) Read(context.Context) ([2]int, error) { return [2]int{}, step.ErrEnd }

func (r *runs) bundle(_ context.Context, most int) ([2]int, int) {
	from := r.at
	r.at = min(from+most, r.last)
	return [2]int{from, r.at}, r.at - from
}

func TestRollingResumesInTheFirstChunkOfAFile(t *testing.T) {
	t.Parallel()
	for _, failure := range []error{errors.New("fails"), step.Retry(errors.New("passes"))} {
		for _, unsaved := range []bool{false, true} {
			s := stageStep(t, Output{Path: "out.txt", ItemLimit: 4, Header: "[", Unsaved: unsaved},
				counting(failingOnce(5, failure), appendInt).With(step.Options{ChunkItems: 2, Backoff: 1}))
			if result := s.run(9, steptest.Options{Restarts: 1}); result.Err != nil || result.Rollbacks != 1 || result.Counts.Written != 9 {
				t.Fatalf("%v, unsaved %v: %+v", failure, unsaved, result)
			}
			noError(t, s.publish())
			folderHolds(t, s.folder(), series("[1234", "[5678", "[9"))
		}
	}
}

func failingOnce(at int, failure error) func(context.Context, int) (int, error) {
	return func(_ context.Context, n int) (_ int, err error) {
		if n == at {
			err, failure = failure, nil
		}
		return n, err
	}
}

func appendUnlessThree(dst []byte, n int) ([]byte, error) {
	if n%3 == 0 {
		return append(dst, "half an item"...), step.Reject(errors.New("a multiple of three"))
	}
	return appendInt(dst, n)
}

func TestRejectedItemsLeaveNoTraceAndDivideNoChunk(t *testing.T) {
	t.Parallel()
	s := stageStep(t, Output{Path: "out.txt", ItemLimit: 1, RollAtChunkBoundary: true},
		counting(step.Same, appendUnlessThree).With(step.Options{ChunkItems: 4, MaxRejects: 3}))
	if result := s.run(9, steptest.Options{}); result.Err != nil || result.Counts.Rejected != 3 {
		t.Fatalf("%+v", result)
	}
	noError(t, s.publish())
	folderHolds(t, s.folder(), series("124", "578"))
}

func TestUnsavedPartitionStartsOver(t *testing.T) {
	t.Parallel()
	var seen []int
	process := failingOnce(7, errors.New("fails"))
	see := func(ctx context.Context, n int) (int, error) {
		seen = append(seen, n)
		return process(ctx, n)
	}
	output := Output{Path: "out.txt", ItemLimit: 4, Unsaved: true}
	s := stageStep(t, output, counting(see, appendUnlessThree).With(step.Options{ChunkItems: 2, MaxRejects: 3}))
	result := s.run(9, steptest.Options{Restarts: 1})
	if want := (step.Counts{Read: 9, Written: 6, Rejected: 3}); result.Err != nil || result.Counts != want || len(result.Rejects) != 3 {
		t.Fatalf("%+v", result)
	}
	if !slices.Equal(seen, []int{1, 2, 3, 4, 5, 6, 7, 1, 2, 3, 4, 5, 6, 7, 8, 9}) {
		t.Errorf("read %v, want a second start from 1", seen)
	}
	noError(t, s.publish())
	folderHolds(t, s.folder(), series("1245", "78"))

	s = stageStep(t, output, counting(step.Same, appendUnlessThree).With(step.Options{ChunkItems: 2, MaxRejects: 2}))
	if result := s.run(9, steptest.Options{}); result.Err == nil || result.Counts.Read != 0 {
		t.Errorf("with one reject too many: %+v", result)
	}
}

func TestFormerOwnerChangesNothing(t *testing.T) {
	t.Parallel()
	s, ctx := stageOutput(t, Output{Path: "out.txt", ItemLimit: 2}), t.Context()
	former, next := rollingOf(appendInt), rollingOf(appendInt)
	noError(t, former.Open(ctx, s.env, Rolled{}))
	noError(t, former.Write(ctx, nil, []int{1, 2, 3}))
	noError(t, next.Open(ctx, s.env, former.Checkpoint()))
	noError(t, next.Write(ctx, nil, []int{4, 5}))
	noError(t, former.Write(ctx, nil, []int{7, 7, 7}))
	noError(t, errors.Join(next.Finish(ctx), next.Close()))
	steptest.Complete(t, s.env)
	noError(t, s.publish())
	noError(t, errors.Join(former.Write(ctx, nil, []int{8}), former.Finish(ctx), former.Close()))
	folderHolds(t, s.folder(), series("12", "34", "5"))
}

func TestDamagedSpoolIsNeverPublished(t *testing.T) {
	t.Parallel()
	for _, damage := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 20) }} {
		s := stageOutput(t, Output{Path: "out.txt"})
		noError(t, s.run(9, steptest.Options{}).Err)
		spools, _ := filepath.Glob(filepath.Join(s.stage.Location, "*.spool"))
		noError(t, damage(spools[0]))
		if err := s.publish(); !errors.Is(err, errDamaged) {
			t.Fatalf("Publish = %v", err)
		}
		if intact, err := s.node.Output.Intact(t.Context(), nil, nil, []flow.Stage{s.stage}); intact || err != nil {
			t.Errorf("Intact = %v, %v; want the next run to start over", intact, err)
		}
		folderHolds(t, s.folder(), nil)
	}
}

func TestRollingMisuse(t *testing.T) {
	t.Parallel()
	if err := Rolling(appendInt).Open(t.Context(), steptest.Env(t), Rolled{}); !strings.Contains(flow.HintOf(err), "file.Publish") {
		t.Errorf("outside Publish: %v", err)
	}
	forgetful := func(_ []byte, n int) ([]byte, error) { return appendInt(nil, n) }
	if err := stageStep(t, Output{Path: "out"}, counting(step.Same, forgetful)).run(2, steptest.Options{}).Err; !strings.Contains(fmt.Sprint(err), "must append") {
		t.Errorf("an encoder that drops dst: %v", err)
	}
	anywhere := func(context.Context, *step.Env, int) (Output, error) { return Output{Path: "out"}, nil }
	if Publish(anywhere, Publish(anywhere, counting(step.Same, appendInt))).Node.Problem == nil {
		t.Error("one Publish may be inside another")
	}
	for _, o := range []Output{
		{}, {Path: "out/"}, {Path: "s3://bucket/a"}, {Path: "a.zip"}, {Path: "a", ItemLimit: -1}, {Path: "a", RollAtChunkBoundary: true},
		{Path: "a", ItemLimit: 1, Suffix: func(int) string { return "same" }},
		{Path: "a", ItemLimit: 1, Suffix: func(i int) string { return fmt.Sprint("/../", i) }},
	} {
		if _, err := o.settled(); err == nil {
			t.Errorf("%+v is accepted", o)
		}
	}
}

func TestRollingAllocatesNothingPerItem(t *testing.T) { //nolint:paralleltest // counts the allocations of the process
	type row struct {
		ID   int
		Name string
	}
	w, rows := Rolling(AppendJSONLine[row]), make([]row, 10_000)
	noError(t, w.Open(t.Context(), stageOutput(t, Output{Path: "out"}).env, Rolled{}))
	defer w.Close()
	if n := testing.AllocsPerRun(3, func() { noError(t, w.Write(t.Context(), nil, rows)) }); n > 100 && !raceDetector() {
		t.Errorf("%v allocations for %d items", n, len(rows))
	}
}

// raceDetector reports whether it is on, as it has pools drop things at random.
func raceDetector() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// inOwnProcess reports whether t runs alone in a process, and if not runs it in one.
func inOwnProcess(t *testing.T) bool {
	t.Helper()
	const alone = "WINDROW_TEST_ALONE"
	if os.Getenv(alone) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), alone+"=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func TestFullDiskFailsCleanlyAndResumes(t *testing.T) {
	t.Parallel()
	if !inOwnProcess(t) {
		return
	}
	var roomy syscall.Rlimit
	noError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy))
	full := func(during func() error) {
		t.Helper()
		noError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 200, Max: roomy.Max}))
		err := during()
		noError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &roomy))
		if !errors.Is(err, syscall.EFBIG) || !strings.Contains(flow.HintOf(err), "make room") {
			t.Fatalf("with no room: %v (%s)", err, flow.HintOf(err))
		}
	}
	s, ctx := stageOutput(t, Output{Path: "out.txt"}), t.Context()
	w, many := rollingOf(appendInt), slices.Repeat([]int{7}, 300)
	noError(t, errors.Join(w.Open(ctx, s.env, Rolled{}), w.Write(ctx, nil, []int{1, 2})))
	at := w.Checkpoint()
	full(func() error { return w.Write(ctx, nil, many) })
	noError(t, errors.Join(w.Close(), w.Open(ctx, s.env, at), w.Write(ctx, nil, many), w.Finish(ctx), w.Close()))
	steptest.Complete(t, s.env)

	full(s.publish)
	folderHolds(t, s.folder(), nil)
	if drafts, _ := filepath.Glob(filepath.Join(s.stage.Location, draftPrefix+"*")); len(drafts) > 0 {
		t.Errorf("%s still takes up room", drafts)
	}
	noError(t, s.publish())
	folderHolds(t, s.folder(), map[string]string{"out.txt": "12" + strings.Repeat("7", 300)})
}

func TestPermissionsFollowTheUmask(t *testing.T) {
	t.Parallel()
	if !inOwnProcess(t) {
		return
	}
	for umask, want := range map[int]fs.FileMode{0o022: 0o644, 0o002: 0o664, 0o077: 0o600} {
		syscall.Umask(umask)
		s := stageOutput(t, Output{Path: "new/out.txt", Manifest: true})
		noError(t, errors.Join(s.run(1, steptest.Options{}).Err, s.publish()))
		for path, want := range map[string]fs.FileMode{s.Path: want, s.Path + ".manifest.json": want, s.folder(): want | want&0o444>>2} {
			if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
				t.Errorf("umask %o: %v, %v; want %v", umask, info, err, want)
			}
		}
	}
}

func BenchmarkRolling(b *testing.B) {
	const chunks = 500
	rows := slices.Repeat([]string{strings.Repeat("x", 79) + "\n"}, 10_000)
	b.SetBytes(chunks * 80 * int64(len(rows)))
	var publishing time.Duration
	for b.Loop() {
		s := stageOutput(b, Output{Path: "out.txt", Manifest: true})
		w := rollingOf(func(dst []byte, row string) ([]byte, error) { return append(dst, row...), nil })
		noError(b, w.Open(b.Context(), s.env, Rolled{}))
		for range chunks {
			noError(b, w.Write(b.Context(), nil, rows))
		}
		started := time.Now()
		noError(b, errors.Join(w.Finish(b.Context()), w.Close(), s.publish()))
		publishing += time.Since(started)
		noError(b, os.RemoveAll(s.folder()))
	}
	b.ReportMetric(publishing.Seconds()/float64(b.N), "s-publishing/op")
}
