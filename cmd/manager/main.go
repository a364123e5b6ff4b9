// Command manager runs Windrow's built-in jobs, and has the verbs to operate them.
package main

import (
	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/internal/arxiv"
)

func main() { windrow.Main(arxiv.Job, arxiv.ArticlesJob) }
