package file

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func TestCSVEncoderRoundTripsThroughTheReaderAndCopy(t *testing.T) {
	t.Parallel()
	conn, err := pgx.Connect(t.Context(), pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	if _, err := conn.Exec(t.Context(), `CREATE TEMP TABLE copied (n serial, a text, b text, c text)`); err != nil {
		t.Fatal(err)
	}
	env, random := steptest.Env(t), rand.New(rand.NewPCG(4, 5))
	texts := []string{"", " ", `\.`, "a\n\\.\nb", `\N`, `"`, `a"b`, "x,y", "x;y", "x|y", "x\ty", "\r", "a\r\nb", "é", "=1+1", "7"}
	for round := range 120 {
		width := 1 + round%3
		encoder := CSVEncoder{Delimiter: ",\t"[round%2]}
		file := encoder.AppendHeader(nil, []string{"first name", "b,", `"c`}[:width])
		want := make([][]*string, 1+random.IntN(8))
		for i := range want {
			values := make([][]byte, width)
			want[i] = make([]*string, width)
			for column := range values {
				if text := texts[random.IntN(len(texts))]; random.IntN(2) == 0 {
					values[column], want[i][column] = []byte(text), &text
				}
			}
			file = encoder.AppendRow(file, values)
		}

		ranges, err := SplitCSV(t.Context(), env, CSVOptions{}, savedInput(t, env, "out.csv", string(file)))
		if err != nil {
			t.Fatalf("%q: %v", file, err)
		}
		var got [][]*string
		for _, o := range readCSVRanges(t, env, 64, ranges...) {
			got = append(got, o.Values)
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("%q came back changed from the reader", file)
		}

		columns := "a,b,c"[:2*width-1]
		if _, err := conn.PgConn().CopyFrom(t.Context(), bytes.NewReader(file),
			fmt.Sprintf(`COPY copied (%s) FROM STDIN (FORMAT csv, HEADER, DELIMITER '%c')`, columns, encoder.Delimiter)); err != nil {
			t.Fatal(err)
		}
		rows, _ := conn.Query(t.Context(), `WITH gone AS (DELETE FROM copied RETURNING *) SELECT ARRAY[`+columns+`] FROM gone ORDER BY n`)
		if got, err = pgx.CollectRows(rows, pgx.RowTo[[]*string]); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q came back changed from COPY: %v", file, err)
		}
	}
}

func TestCSVQuotesForJustFourBytesWhereverTheyStand(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, 7, 8, 9, 16, 21, 127, 128} {
		for at := range size {
			for c := range 256 {
				value := bytes.Repeat([]byte("a"), size)
				value[at] = byte(c)
				if got := (CSVEncoder{}).AppendField(nil, value, 2); (len(got) > size) != (c == ',' || c == '"' || c == '\r' || c == '\n') {
					t.Fatalf("%q is written as %q", value, got)
				}
			}
		}
	}
}

func TestCSVForSpreadsheetsRunsNoFormula(t *testing.T) {
	t.Parallel()
	encoder := CSVEncoder{Spreadsheet: true}
	got := encoder.AppendHeader(nil, []string{"=a", "b"})
	for _, value := range []string{"=1+1", "+1", "-2+3", "@x", "\t=1", "a;=1", "-1.5", "a=b"} {
		got = encoder.AppendRow(got, [][]byte{[]byte(value), nil})
	}
	const want = "\ufeff\"'=a\",\"b\"\r\n\"'=1+1\",\r\n\"'+1\",\r\n\"'-2+3\",\r\n\"'@x\",\r\n\"'\t=1\",\r\n\"a;=1\",\r\n-1.5,\r\na=b,\r\n"
	if string(got) != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}
