// Command custom is a user's program, as the tests imagine one.
package main

import (
	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/integration/rig/jobs"
)

func main() { windrow.Main(jobs.All()...) }
