package repo

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/windrow-batch/windrow/internal/flow"
)

func TestEveryStoreSeesTheBindingThatWasCommittedLast(t *testing.T) {
	f := newFixture(t)
	ctx, id := t.Context(), f.owner.Execution.ID
	other := must(Open(ctx, f.store.pool, `odd "schema`))
	other.Close()
	bindingOf := func(folder string, count int) flow.Binding {
		b := flow.Binding{Params: flow.JSON(fmt.Sprintf(`{"folder":%q}`, folder))}
		for i := range count {
			b.Inputs = append(b.Inputs, flow.Input{Location: fmt.Sprint(folder, "/é<", i), Size: int64(i), Version: "v", Digest: fmt.Sprint(i), Packing: "gzip"})
		}
		return b
	}
	undone := errors.New("undone")
	for n, count := range []int{10 * manyInputs, manyInputs, manyInputs, 1, 0, manyInputs} {
		want, writer := bindingOf(fmt.Sprint(n), count), []*Store{f.store, other}[n%2]
		look := func() {
			for _, s := range []*Store{f.store, other, f.store, other} {
				if e := must(s.Execution(ctx, id)); string(e.Params) != string(want.Params) || !slices.Equal(e.Inputs, want.Inputs) {
					t.Fatalf("write %d: %s with %d inputs", n, e.Params, len(e.Inputs))
				}
			}
		}
		f.check(writer.Register(ctx, func(r *Registry) error { return r.Retune(ctx, id, &flow.Job{}, want, flow.Settings{}) }))
		look()
		f.expect(writer.Register(ctx, func(r *Registry) error {
			return errors.Join(r.Retune(ctx, id, &flow.Job{}, bindingOf("lost", manyInputs), flow.Settings{}), undone)
		}), undone)
		look()
	}
}
