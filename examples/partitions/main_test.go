package main

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestMain(m *testing.M) { windrowtest.Main(m) }

func runEmbedded(ctx context.Context, db *pgxpool.Pool, log *slog.Logger) (windrow.Report, error) {
	client, err := windrow.New(ctx, windrow.Config{DB: db, Jobs: []job.Any{quarters}, Logger: log})
	if err != nil {
		return windrow.Report{}, err
	}
	defer client.Close()
	run, err := windrow.Start(ctx, client, quarters, params{Year: 2024})
	if err != nil {
		return windrow.Report{}, err
	}
	return run.Wait(ctx)
}

func TestEachPartitionGetsItsQuarter(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	report, err := runEmbedded(t.Context(), windrowtest.Database(t), slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil || report.Step("count-days").Partitions != 4 {
		t.Fatalf("got %+v, %v; want four partitions", report, err)
	}
	wanted := []string{`days="[91 91 92 92]"`}
	for i := range 4 {
		wanted = append(wanted, fmt.Sprintf("quarter=%d from=2024-%02d-01", i+1, 1+3*i))
	}
	for _, want := range wanted {
		if strings.Count(log.String(), want) != 1 {
			t.Errorf("want %s once in the log:\n%s", want, &log)
		}
	}
}
