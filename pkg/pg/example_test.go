package pg_test

import (
	"fmt"
	"time"

	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

type Order struct {
	ID       int64
	PlacedAt time.Time
	Coupon   *string `db:"coupon_code"`
}

// This job copies a table from another database, in parallel.
func Example() {
	orders := pg.Source{Table: "orders", Key: "id", URLEnv: "SHOP_URL"}
	split := pg.Splitter[job.NoParams](orders)
	archive := job.New("archive", partition.Each(split, step.Chunk("copy", func(keys pg.Keys) step.Pipeline {
		return step.Pipe(pg.SelectStructs[Order](keys), step.Same, pg.CopyStructs[Order]("archived_orders"))
	})))
	fmt.Println(archive.Name())
	// Output: archive
}

func ExampleBatch() {
	type Params struct{ Since string }
	redeem := job.New("redeem", step.Chunk("update", func(p Params) step.Pipeline {
		recent := pg.Source{Query: "SELECT * FROM orders WHERE placed_at >= $1", Args: []string{p.Since}, Key: "id"}
		return step.Pipe(pg.SelectStructs[Order](recent.All()), step.Same,
			pg.Batch[Order]("UPDATE coupons SET used_at = @placed_at WHERE code = @coupon_code"))
	}))
	fmt.Println(redeem.Name())
	// Output: redeem
}

func ExampleName() {
	fmt.Println(pg.Name("sales", `Q1 "final"`))
	// Output: "sales"."Q1 ""final"""
}
