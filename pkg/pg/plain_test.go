package pg

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

func randomDigits(r *rand.Rand, most int) string {
	text := make([]byte, r.IntN(most+1))
	for i := range text {
		text[i] = "000123456789"[r.IntN(12)]
	}
	return string(text)
}

func pick(r *rand.Rand, texts ...string) string { return texts[r.IntN(len(texts))] }

func randomInteger(r *rand.Rand) string {
	return strconv.FormatInt(int64(r.Uint64())>>r.IntN(64), 10)
}

func randomDecimal(r *rand.Rand) string {
	return pick(r, "", "-") + randomDigits(r, 14) + pick(r, ".", ".", "") + randomDigits(r, 14)
}

func randomFloat(r *rand.Rand) string {
	if r.IntN(4) == 0 {
		return fmt.Sprint(math.Float64frombits(r.Uint64()))
	}
	return randomDecimal(r) + pick(r, "", "", "e"+randomDigits(r, 3), "E-"+randomDigits(r, 3))
}

func randomDate(r *rand.Rand) string {
	return fmt.Sprintf("%04d-%02d-%02d", []int{r.IntN(10_000), r.IntN(25) * 100, r.IntN(40)}[r.IntN(3)], r.IntN(14), r.IntN(33))
}

func randomTimestamp(r *rand.Rand) string {
	hours, minutes := fmt.Sprintf("%s%02d", pick(r, "+", "-"), r.IntN(17)), fmt.Sprintf("%02d", r.IntN(62))
	return fmt.Sprintf("%s%s%02d:%02d:%02d%s%s", randomDate(r), pick(r, " ", "T"), r.IntN(25), r.IntN(61), r.IntN(61),
		pick(r, "", "."+randomDigits(r, 8)), pick(r, "", "Z", "+00:00", hours, hours+minutes, hours+":"+minutes))
}

var plainTypes = []struct {
	name   string
	oid    uint32
	random func(*rand.Rand) string
	plain  []string // must be encoded
	other  []string // must be left to the server
}{
	{"int2", pgtype.Int2OID, randomInteger, []string{"-32768", "32767", "007", "-0"}, []string{"32768", "", "-", " 1", "1.0", "0x1f", "1_0"}},
	{"int4", pgtype.Int4OID, randomInteger, []string{"-2147483648", "2147483647"}, []string{"2147483648", "-2147483649"}},
	{"int8", pgtype.Int8OID, randomInteger, []string{"9223372036854775807"}, []string{"9223372036854775808", "18446744073709551617"}},
	{"float4", pgtype.Float4OID, randomFloat, []string{"0", "-0.0", "0.1", "7.038531e-26", "3.4028235e38"}, []string{"1e39", "1e-46", "NaN"}},
	{"float8", pgtype.Float8OID, randomFloat, []string{"-0", ".5", "9007199254740993", "1e+308"}, []string{"5.", "1e309", "1e-400", ".", "1e", "1e+-1", "0x1p2", "1_0"}},
	{"numeric", pgtype.NumericOID, randomDecimal, []string{"0", "-0.00", "10000", "0.00000001", "1.10", strings.Repeat("9", 1000)}, []string{"NaN", "1e3", "1,5", "-."}},
	{"bool", pgtype.BoolOID, func(r *rand.Rand) string {
		return pick(r, strings.Fields("t true T True TRUE 1 y Y yes Yes YES f false F False FALSE 0 n N no No NO")...)
	}, []string{"t", "0"}, []string{"", "2", "o"}},
	{"date", pgtype.DateOID, randomDate, []string{"0001-01-01", "2000-02-29", "9999-12-31", "1582-10-10"}, []string{"0000-01-01", "1900-02-29", "03/04/2024", "today"}},
	{"timestamp", pgtype.TimestampOID, randomTimestamp, []string{"2024-03-04", "1999-12-31T23:59:59.999999"}, []string{"2024-03-04 01:02:03+01", "2024-03-04 24:00:00", "2024-03-04 01:02:03.1234567"}},
	{"timestamptz", pgtype.TimestamptzOID, randomTimestamp, []string{"0001-01-01 00:00:00+15:59", "2024-03-04T01:02:03Z"}, []string{"2024-03-04", "2024-03-04 01:02:03", "2024-03-04 01:02:03 EST"}},
	{"uuid", pgtype.UUIDOID, func(r *rand.Rand) string {
		return fmt.Sprintf("%08x-%04X-%04x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<16), r.IntN(1<<16), r.Uint64()>>16)
	}, []string{"00000000-0000-0000-0000-00000000000F"}, []string{"00000000-0000-0000-0000-00000000000g"}},
}

// oddServer connects with settings that would show a text whose meaning depends on them.
func oddServer(t testing.TB) *pgconn.PgConn {
	conn, err := pgconn.Connect(t.Context(), pgtest.URL(t))
	if err == nil {
		t.Cleanup(func() { _ = conn.Conn().Close() })
		err = conn.Exec(t.Context(), `SET DateStyle = 'German, DMY'; SET TimeZone = 'Asia/Kathmandu'`).Close()
	}
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

// agree reports whether text is plain, and fails t if the server then reads it otherwise.
func agree(t *testing.T, conn *pgconn.PgConn, oid uint32, text string) bool {
	t.Helper()
	field, ok := appendPlain(nil, oid, text, noLimit)
	if !ok {
		return false
	}
	result := conn.ExecParams(t.Context(), "SELECT $1, $2", [][]byte{[]byte(text), field[4:]}, []uint32{oid, oid}, []int16{0, 1}, []int16{1}).Read()
	switch {
	case result.Err != nil:
		t.Errorf("%q: %v", text, result.Err)
	case string(result.Rows[0][0]) != string(result.Rows[0][1]):
		t.Errorf("%q: the server reads %x, and we %x", text, result.Rows[0][0], result.Rows[0][1])
	case string(field[:4]) != string(appendLength(nil, len(field)-4)):
		t.Errorf("%q: wrong length in %x", text, field)
	}
	return true
}

func TestPlainTextMeansWhatTheServerReads(t *testing.T) {
	t.Parallel()
	conn := oddServer(t)
	for _, typ := range plainTypes {
		t.Run(typ.name, func(t *testing.T) {
			for _, text := range typ.plain {
				if !agree(t, conn, typ.oid, text) {
					t.Errorf("%q was not encoded", text)
				}
			}
			for _, text := range typ.other {
				if agree(t, conn, typ.oid, text) {
					t.Errorf("%q was encoded", text)
				}
			}
			r, plain := rand.New(rand.NewPCG(1, uint64(typ.oid))), 0
			for range 4000 {
				text := typ.random(r)
				if at := r.IntN(4*len(text) + 1); at < len(text) {
					text = text[:at] + pick(r, strings.Split("|0|9|-|+|.|:| |e|T|Z|_|x|/", "|")...) + text[at+r.IntN(2):]
				}
				if agree(t, conn, typ.oid, text) {
					plain++
				}
			}
			if plain < 500 {
				t.Errorf("only %d texts were compared", plain)
			}
		})
	}
}

func FuzzPlainText(f *testing.F) {
	for i, typ := range plainTypes {
		for _, text := range append(typ.plain, typ.other...) {
			f.Add(uint8(i), text)
		}
	}
	conn := oddServer(f)
	f.Fuzz(func(t *testing.T, typ uint8, text string) {
		agree(t, conn, plainTypes[int(typ)%len(plainTypes)].oid, text)
	})
}

func testWriter[T any](fill func(T, *Row), columns ...column) *copyWriter[T] {
	return &copyWriter[T]{fill: fill, copier: copier{row: Row{columns: columns, wire: wire{statement: "copy", most: 1000}}}}
}

// statements encodes items, and returns the SQL that would be sent.
func (w *copyWriter[T]) statements(items []T) ([]byte, error) {
	w.row.reset()
	err := w.encode(items, 0)
	w.row.endCopy()
	return w.row.sql, err
}

const (
	binaryCopy = flow.ReadyCopy + "copy (FORMAT binary);"
	textCopy   = flow.ReadyCopy + "copy;"
)

func TestTypedValuesStayBinaryWithoutAllocating(t *testing.T) {
	var columns []column
	for _, typ := range plainTypes {
		columns = append(columns, column{typ.name, typ.oid})
	}
	columns = append(columns, column{"a", pgtype.DateOID}, column{"b", pgtype.TimestampOID},
		column{"c", pgtype.NumericOID}, column{"d", pgtype.Float4OID}, column{"e", pgtype.Float8OID})
	w := testWriter(func(n int64, row *Row) {
		for _, typ := range plainTypes {
			row.Text(typ.name, typ.plain[0])
		}
		row.Time("a", time.Unix(n, 0))
		row.Time("b", time.Unix(n, 0))
		row.Int64("c", n)
		row.Int64("d", n)
		row.Int64("e", n)
	}, columns...)
	items := []int64{-5, 0, 1 << 33}
	var err error
	if allocations := testing.AllocsPerRun(10, func() { _, err = w.statements(items) }); allocations != 0 || err != nil || string(w.row.sql) != binaryCopy {
		t.Errorf("%v allocations, statements %q, error %v", allocations, w.row.sql, err)
	}
}

func TestOnlyTheRestOfOneWriteFallsBackToText(t *testing.T) {
	t.Parallel()
	filled := 0
	w := testWriter(func(text string, row *Row) { filled++; row.Text("n", text) }, column{"n", pgtype.Int4OID})
	for _, write := range []struct {
		items  []string
		sql    string
		filled int
	}{
		{[]string{"1", "2", " 3", "4"}, binaryCopy + textCopy, 5},
		{[]string{"1", "2"}, binaryCopy, 2},
		{[]string{" 1", " 2", " 3"}, textCopy, 4},
	} {
		filled = 0
		if sql, err := w.statements(write.items); err != nil || string(sql) != write.sql || filled != write.filled {
			t.Errorf("%q: statements %q after %d fills, error %v", write.items, w.row.sql, filled, err)
		}
	}
}

func TestLimitsAreKept(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		oid   uint32
		text  string
		least int
	}{
		{pgtype.NumericOID, "1200", 0}, {pgtype.NumericOID, "-1.250", 3}, {pgtype.Float8OID, "1.5e3", 1}, {pgtype.Float4OID, ".25", 2},
		{pgtype.VarcharOID, "é ", 3}, {pgtype.BPCharOID, "a", 1},
		{pgtype.TimestampOID, "2024-03-04 01:02:03.45", 2}, {pgtype.TimestamptzOID, "2024-03-04 01:02:03.4Z", 1},
	} {
		_, within := appendPlain(nil, c.oid, c.text, c.least)
		if _, beyond := appendPlain(nil, c.oid, c.text, c.least-1); !within || beyond {
			t.Errorf("%q is taken with a limit of %d: %v; with one less: %v", c.text, c.least, within, beyond)
		}
	}
}

func TestSnakeCase(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"ID": "id", "OrderID": "order_id", "HTTPStatus": "http_status", "TagIDs": "tag_ids", "Line2": "line2",
		"SHA256Sum": "sha256_sum", "APIUser": "api_user", "ÉtéChaud": "été_chaud",
	} {
		if got := snakeCase(name); got != want {
			t.Errorf("%s gives %s, want %s", name, got, want)
		}
	}
}

func TestLongFloatsAreRoundedAsStrconvDoes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	texts := []string{"9007199254740993", "9007199254740992.999", "9007199254740993.001", "9007199254740995", "9999999999999999999", ".0000000000000000001"}
	for range 200_000 {
		digits := strconv.FormatUint(random.Uint64N(1e19), 10)
		point := random.IntN(len(digits))
		texts = append(texts, digits[:point]+"."+digits[point:])
	}
	for _, text := range texts {
		want, _ := strconv.ParseFloat(text, 64)
		if got, ok := plainFloat(text, 64, noLimit); !ok || got != want {
			t.Fatalf("%s is read as %v, want %v", text, got, want)
		}
	}
}
