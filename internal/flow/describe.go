package flow

import (
	"context"
	"slices"
)

// DescribeAll returns the inputs that patterns match, in order.
func DescribeAll(ctx context.Context, source Source, patterns []string) ([]Input, error) {
	return DescribeAllWith(ctx, source, patterns, func(int) Describer {
		return func(_ int, location string) (Input, error) { return source.Describe(ctx, location) }
	})
}

// A Describer describes the ith of the locations that were found.
type Describer func(i int, location string) (Input, error)

// DescribeAllWith is DescribeAll with a Describer for each goroutine, which is told how many
// locations there are. Two patterns that match one file do not double it, so the inputs may be fewer.
func DescribeAllWith(ctx context.Context, source Source, patterns []string, newDescriber func(locations int) Describer) ([]Input, error) {
	var locations []string
	for _, pattern := range patterns {
		matches, err := source.Find(ctx, pattern)
		if err != nil {
			return nil, err
		}
		locations = append(locations, matches...)
	}
	inputs := make([]Input, len(locations))
	if err := ForEachWith(len(inputs), func() func(int) error {
		describe := newDescriber(len(inputs))
		return func(i int) (err error) {
			inputs[i], err = describe(i, locations[i])
			return err
		}
	}); err != nil {
		return nil, err
	}
	seen := make(map[string]bool, len(inputs))
	return slices.DeleteFunc(inputs, func(in Input) bool {
		again := seen[in.Location]
		seen[in.Location] = true
		return again
	}), nil
}

// A Peeker is a Source that can spare its caller reading a small input again.
type Peeker interface {
	// Peek is Describe. If that has read all of an input that is not packed,
	// it calls see with the content, which is valid only during the call.
	Peek(ctx context.Context, location string, see func(Input, []byte)) (Input, error)
}
