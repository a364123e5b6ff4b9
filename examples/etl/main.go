// Command etl loads orders from JSON Lines, then prices them into a second table.
//
//	go run ./examples/etl run etl file=examples/etl/orders.jsonl
package main

import (
	"context"
	"fmt"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

func main() { windrow.Main(etl) }

var etl = job.New("etl", pg.Replace(tables,
	partition.Each(file.Splitter[params](), loadOrders),
	partition.Each(pg.Splitter[params](pg.Source{Table: "etl_orders", Key: "id"}), priceOrders),
)).With(job.Options{Summary: "Load orders, then price them", Repeatable: true})

type params struct {
	File file.Input `param:"required" help:"orders, as JSON Lines"`
}

func tables(context.Context, *step.Env, params) ([]pg.Table, error) {
	return []pg.Table{
		{Name: "etl_orders", Columns: "id bigint PRIMARY KEY, sku text, quantity int, unit_cents bigint"},
		{Name: "etl_invoices", Columns: "order_id bigint PRIMARY KEY, cents bigint"},
	}, nil
}

type order struct {
	ID        int64
	SKU       string
	Quantity  int64
	UnitCents int64
}

var loadOrders = step.Chunk("load-orders", func(part file.Range) step.Pipeline {
	return step.Pipe(file.JSONLines[order](part), check, pg.CopyStructs[order]("etl_orders"))
}).With(step.Options{MaxRejects: 10})

func check(_ context.Context, o order) (order, error) {
	switch {
	case o.Quantity < 0:
		return o, step.Reject(fmt.Errorf("the quantity is %d", o.Quantity))
	case o.Quantity == 0:
		return o, step.ErrFilter
	}
	return o, nil
}

type invoice struct {
	OrderID int64
	Cents   int64
}

var priceOrders = step.Chunk("price-orders", func(keys pg.Keys) step.Pipeline {
	return step.Pipe(pg.SelectStructs[order](keys), price, pg.CopyStructs[invoice]("etl_invoices"))
})

func price(_ context.Context, o order) (invoice, error) {
	return invoice{OrderID: o.ID, Cents: o.Quantity * o.UnitCents}, nil
}
