package step_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/step"
)

func ExampleChunk() {
	type Params struct{ Amounts []string }
	parse := func(_ context.Context, text string) (int, error) {
		if text == "" {
			return 0, step.ErrFilter
		}
		amount, err := strconv.Atoi(text)
		return amount, step.Reject(err) // nil stays nil
	}
	store := step.WriterFunc(func(ctx context.Context, tx pgx.Tx, amounts []int) error {
		_, err := tx.Exec(ctx, "INSERT INTO amount SELECT unnest($1::int[])", amounts)
		return err
	})
	load := step.Chunk("load", func(p Params) step.Pipeline {
		read := step.ReaderFunc(func(_ context.Context, done int) (string, int, error) {
			if done == len(p.Amounts) {
				return "", done, step.ErrEnd
			}
			return p.Amounts[done], done + 1, nil
		})
		return step.Pipe(read, parse, store)
	}).With(step.Options{MaxRejects: 10})

	fmt.Println(job.New("amounts", load).Compile().Root.Steps())
	// Output: [load]
}

func ExampleReject() {
	err := step.Reject(errors.New("the amount is missing"))
	fmt.Println(err, step.IsReject(err), step.IsReject(step.Retry(err)), step.Reject(nil))
	// Output: the amount is missing true true <nil>
}

func ExampleKeep() {
	buffer := []byte("first")
	kept := step.Keep(context.Background(), buffer)
	copy(buffer, "later")
	fmt.Println(string(kept))
	// Output: first
}
