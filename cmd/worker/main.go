// Command worker runs partitions of Windrow's built-in jobs.
package main

import (
	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/internal/arxiv"
)

func main() { windrow.WorkerMain(arxiv.Job, arxiv.ArticlesJob) }
