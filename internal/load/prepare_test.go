package load

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func TestNothingIsAllocatedPerRow(t *testing.T) { //nolint:paralleltest // it counts the allocations of the whole process
	const rows = 50_000
	env := steptest.Env(t)
	env.DB = pgtest.Pool(t)
	if _, err := env.DB.Exec(t.Context(), `CREATE TABLE t (id bigint, n numeric(9, 2), day date, v text, doc jsonb)`); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"plain.csv":   "id,n,day,v\n" + strings.Repeat("1,2.50,2024-03-25,\"a \"\"b\"\"\"\n", rows),
		"spelled.csv": "id;n;day;v\n" + strings.Repeat("1;1.002,50;25.03.2024;a\n", rows),
		"lines.jsonl": strings.Repeat(`{"id":1,"n":2.5,"day":"2024-03-25","v":"a\nb","doc":{"a":[1]}}`+"\n", rows),
	} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		l := &loader{Spec: Spec{Table: "t"}, name: "load"}
		env, whole := partOf(t, l, env, path)
		w := &writer{loader: l, tableName: "t"}
		if err := w.Open(t.Context(), env, step.None{}); err != nil {
			t.Fatal(err)
		}
		// The reader's memory is the chunk's, so the records must come through a step.
		var before, after runtime.MemStats
		seen := 0
		count := func(ctx context.Context, r *record) (*record, error) {
			if seen++; seen == 1000 {
				runtime.ReadMemStats(&before)
			} else if seen == rows {
				runtime.ReadMemStats(&after)
			}
			if _, err := w.prepare(ctx, r); err != nil {
				return r, fmt.Errorf("row %d: %w", seen, err)
			}
			return r, step.ErrFilter
		}
		s := step.Chunk("count", func(p part) step.Pipeline {
			return step.Pipe(p.reader(), count, step.WriterFunc(func(context.Context, pgx.Tx, []*record) error { return nil }))
		})
		if got := steptest.Run[*record](t, s, whole, steptest.Options{Env: env}); got.Err != nil || seen != rows {
			t.Fatalf("%s: %d rows, %v", name, seen, got.Err)
		}
		if n := after.Mallocs - before.Mallocs; n > rows/20 {
			t.Errorf("%s: %d allocations for %d rows", name, n, rows)
		}
	}
}

func TestLayoutsHoldNoRecords(t *testing.T) { //nolint:paralleltest // it weighs the heap of the whole process
	const optional, layouts, rowBytes = 6, 1 << 6, 300 << 10
	env := steptest.Env(t)
	env.DB = pgtest.Pool(t)
	columns := "v text"
	for i := range optional {
		columns += fmt.Sprintf(", c%d int DEFAULT 0", i)
	}
	if _, err := env.DB.Exec(t.Context(), "CREATE TABLE t ("+columns+")"); err != nil {
		t.Fatal(err)
	}
	w := &writer{loader: &loader{Spec: Spec{Table: "t"}}, tableName: "t"}
	if err := w.Open(t.Context(), env, step.None{}); err != nil {
		t.Fatal(err)
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the first leaves what is in pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, r := heap(), &record{source: &source{Format: file.FormatJSONLines}}
	for layout := range layouts {
		data := fmt.Appendf(nil, `{"v":"%s"`, strings.Repeat("x", rowBytes))
		for i := range optional {
			if layout>>i&1 == 1 {
				data = fmt.Appendf(data, `,"c%d":1`, i)
			}
		}
		r.data = fmt.Append(data, "}")
		if _, err := w.prepare(t.Context(), r); err != nil {
			t.Fatal(err)
		}
	}
	if held := heap() - before; held > layouts*rowBytes/4 || len(w.preparer.shortcuts.byLayout) != layouts {
		t.Errorf("%d layouts hold %d KiB", len(w.preparer.shortcuts.byLayout), held>>10)
	}
}
