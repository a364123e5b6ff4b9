package jobfile

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/load"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/job"
)

// params are the parameters of every defined job.
type params struct {
	Values []string     `json:"values,omitempty"`
	Files  []file.Input `json:"files,omitempty"`  // only their locations: the rest is in the run's inputs
	Shares []int        `json:"shares,omitempty"` // how many of the files each load step has, in order
}

// plain checks params as those of any Go job.
var plain = job.New[params]("plain").Compile()

func (d definition) params() params {
	p := params{Values: d.Values}
	for s := range leaves(d.Steps) {
		if s.Load == nil {
			continue
		}
		for _, pattern := range s.Files {
			p.Files = append(p.Files, file.Input{Location: pattern})
		}
		p.Shares = append(p.Shares, len(s.Files))
	}
	return p
}

// share says which files are those of the nth load step.
func (p params) share(n int) load.Inputs {
	share := load.Inputs{Count: p.Shares[n]}
	for _, count := range p.Shares[:n] {
		share.First += count
	}
	return share
}

// checkStorable refuses name=value words that hold a password, or are not UTF-8.
func checkStorable(words []string) error {
	_, err := plain.Encode(params{Values: words})
	return flow.Refuse(err)
}

// bind expands each load step's patterns on their own, since two steps may read one file.
func (c *compiler) bind(ctx context.Context, source flow.Source, raw flow.JSON) (all flow.Binding, err error) {
	given, err := flow.Decode[params](raw)
	if err != nil {
		return all, err
	}
	if _, err := plain.Encode(given); err != nil {
		return all, err
	}
	bound := params{Values: given.Values}
	all.Key = digest(given.Values)
	all.Locator = all.Key
	for n := range c.loads {
		share := given.share(n)
		patterns := make([]string, share.Count)
		for i := range patterns {
			patterns[i] = given.Files[share.First+i].Location
		}
		inputs, err := c.loads[n].DescribeAll(ctx, source, patterns)
		if err != nil {
			return all, err
		}
		digests, locations := make([]string, len(inputs)), make([]string, len(inputs))
		bound.Files, bound.Shares = slices.Grow(bound.Files, len(inputs)), append(bound.Shares, len(inputs))
		for i, in := range inputs {
			digests[i], locations[i], bound.Files = in.Digest, in.Location, append(bound.Files, file.Input{Location: in.Location})
		}
		all.Key, all.Locator = digest([]string{all.Key, digest(digests)}), digest([]string{all.Locator, digest(locations)})
		all.Inputs = append(all.Inputs, inputs...)
	}
	all.Params, err = json.Marshal(bound)
	return all, err
}

// keepParams is Job.Parse for a restart, whose definition already holds its values.
func keepParams(stored flow.JSON, words []string) (flow.JSON, error) {
	if len(words) > 0 {
		return nil, flow.Hint(errors.New("every parameter of this job identifies its run, so a restart can change none"),
			"start a new run with the command that began this one")
	}
	return stored, nil
}
