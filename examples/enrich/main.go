// Command enrich looks up the weight of 60 parcels in a slow HTTP service that has a
// rate limit. Eight requests are in flight at once, and a refusal is tried again in place.
//
//	go run ./examples/enrich run enrich
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
)

func main() {
	// Started on first use, since nothing with side effects may come before Main.
	windrow.Main(newJob(sync.OnceValue(func() string { return startService().URL })))
}

type parcel struct {
	ID    int
	Grams int
}

func newJob(serviceURL func() string) *job.Job[job.NoParams] {
	parcels := pg.Source{Query: "SELECT id, 0 AS grams FROM generate_series(1, 60) AS id", Key: "id"}
	weigh := step.Chunk("weigh", func(job.NoParams) step.Pipeline {
		service := client{serviceURL()}
		return step.Pipe(pg.SelectStructs[parcel](parcels.All()), service.weigh, pg.CopyStructs[parcel]("enrich_parcels"))
	}).With(step.Options{Concurrency: 8, Rate: 40, ChunkItems: 20, MaxRejects: 5})
	return job.New("enrich", pg.Replace(tables, weigh)).With(job.Options{Repeatable: true})
}

func tables(context.Context, *step.Env, job.NoParams) ([]pg.Table, error) {
	return []pg.Table{{Name: "enrich_parcels", Columns: "id int PRIMARY KEY, grams int NOT NULL"}}, nil
}

type client struct{ url string }

func (c client) weigh(ctx context.Context, p parcel) (parcel, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s/grams/%d", c.url, p.ID), nil)
	if err != nil {
		return p, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return p, step.RetryAfter(err, time.Second)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		err := json.NewDecoder(response.Body).Decode(&p.Grams)
		return p, err
	case http.StatusNotFound:
		return p, step.Reject(errors.New("the service does not know this parcel"))
	case http.StatusTooManyRequests:
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		return p, step.RetryAfter(errors.New(response.Status), time.Duration(max(seconds, 1))*time.Second)
	}
	return p, errors.New(response.Status)
}
