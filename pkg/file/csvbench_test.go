package file

import (
	"context"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

const csvBenchRows = 1_000_000

func eachCSVShape(b *testing.B, run func(*testing.B, *step.Env, Input)) {
	for _, shape := range [][2]string{
		{"plain", "1234567,4711,2024-03-05,12.50,t,Lisbon,widget,0.731\n89,3,2023-11-30,1099.00,f,Rome,,0.2\n"},
		{"quoted", `"1234567","4711","2024-03-05","12.50","t","Lisbon","widget","0.731"` + "\n" + `"89","3","2023-11-30","1099.00","f","Rome","","0.2"` + "\n"},
	} {
		b.Run(shape[0], func(b *testing.B) {
			env := steptest.Env(b)
			in := savedInput(b, env, "in.csv", "a,b,c,d,e,f,g,h\n"+strings.Repeat(shape[1], csvBenchRows/2))
			b.SetBytes(in.Size)
			b.ReportAllocs()
			run(b, env, in)
		})
	}
}

// BenchmarkCSV includes the chunk loop, which lends the reader its memory.
func BenchmarkCSV(b *testing.B) {
	eachCSVShape(b, func(b *testing.B, env *step.Env, in Input) {
		plan := func(ctx context.Context, env *step.Env, in Input) ([]CSVRange, error) {
			return SplitCSV(ctx, env, CSVOptions{}, in)
		}
		load := partition.Each(plan, csvStep(func(context.Context, Row) (step.None, error) { return step.None{}, nil }))
		for b.Loop() {
			if result := steptest.Run[step.None](b, load, in, steptest.Options{}); result.Counts.Written != csvBenchRows {
				b.Fatal(result.Counts, result.Err)
			}
		}
	})
}

func BenchmarkSplitCSV(b *testing.B) {
	eachCSVShape(b, func(b *testing.B, env *step.Env, in Input) {
		env.Grid, env.Engine.Settings.Partitions = 16, 16
		for b.Loop() {
			if ranges, err := SplitCSV(b.Context(), env, CSVOptions{}, in); len(ranges) != 16 {
				b.Fatal(len(ranges), err)
			}
		}
	})
}

func BenchmarkCSVEncoder(b *testing.B) {
	var values [][]byte
	for value := range strings.SplitSeq("1234567|4711|2024-03-05|12.50|t|Lisbon, PT|widget|0.731", "|") {
		values = append(values, []byte(value))
	}
	row := CSVEncoder{}.AppendRow(nil, values)
	b.SetBytes(int64(len(row)))
	for b.Loop() {
		row = CSVEncoder{}.AppendRow(row[:0], values)
	}
}
