package server

import (
	"regexp"

	"github.com/windrow-batch/windrow/pkg/repo"
)

var (
	passwordInURL     = regexp.MustCompile(`(://[^:/@\s]*):\S*@`)
	passwordInSetting = regexp.MustCompile(`(?i)(password\s*=\s*)('(\\.|[^'])*'|[^\s&"]+)`)
)

// redact masks the passwords in a message. A job's own errors may quote a connection string.
func redact(message string) string {
	return passwordInSetting.ReplaceAllString(passwordInURL.ReplaceAllString(message, "${1}:xxxxx@"), "${1}xxxxx")
}

func redactRuns(runs ...*repo.Execution) {
	for _, run := range runs {
		run.Error, run.Hint, run.Waiting = redact(run.Error), redact(run.Hint), redact(run.Waiting)
	}
}

func redactPartitions(partitions []repo.PartitionView) []repo.PartitionView {
	for i, p := range partitions {
		partitions[i].Error = redact(p.Error)
	}
	return partitions
}
