// Package tuning checks the settings of a run as a person gives them, in flags or over HTTP.
package tuning

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/partition"
)

// maxRecordBytes is the longest value that Postgres takes.
const maxRecordBytes = 1<<30 - 1

// Given is the settings, with the names that they have in JSON. What was left out is zero.
type Given struct {
	MaxRejects     *int   `json:"max_rejects"`
	Partitions     *int   `json:"partitions"`
	ChunkSize      *int   `json:"chunk_size"`
	MaxRecordBytes *int   `json:"max_record_bytes"`
	AllowShrink    bool   `json:"allow_shrink"`
	Timeout        string `json:"timeout"`
	StallTimeout   string `json:"stall_timeout"`
}

// Settings reports all mistakes together. spell turns a setting's name in JSON into the one that the person used.
func (g Given) Settings(spell func(name string) string) (flow.Settings, error) {
	var mistakes []error
	within := func(name string, value *int, least, most int) int {
		switch {
		case value == nil:
			return 0
		case *value < least:
			mistakes = append(mistakes, fmt.Errorf("%s must be at least %d", spell(name), least))
		case *value > most:
			mistakes = append(mistakes, fmt.Errorf("%s must be at most %s", spell(name), humanize.Comma(int64(most))))
		}
		return *value
	}
	duration := func(name, text string) time.Duration {
		span, err := time.ParseDuration(text)
		if text != "" && (err != nil || span < 0) {
			mistakes = append(mistakes, fmt.Errorf("%s must be a duration, such as 90s or 2h", spell(name)))
		}
		return span
	}
	within("max_rejects", g.MaxRejects, 0, math.MaxInt)
	settings := flow.Settings{
		MaxRejects: g.MaxRejects, AllowShrink: g.AllowShrink,
		Partitions:     within("partitions", g.Partitions, 1, partition.Max),
		ChunkItems:     within("chunk_size", g.ChunkSize, 1, math.MaxInt32),
		MaxRecordBytes: within("max_record_bytes", g.MaxRecordBytes, 1, maxRecordBytes),
		Timeout:        duration("timeout", g.Timeout),
		StallTimeout:   duration("stall_timeout", g.StallTimeout),
	}
	return settings, errors.Join(mistakes...)
}
