package export

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/windrow-batch/windrow/internal/pgtest"
)

// samples returns, for each type, edge cases and random values as the server reads them.
func samples() map[string][]string {
	const moments = "infinity|-infinity|epoch|2000-01-01|1999-12-31 23:59:59.999999|0001-01-01 BC|0001-01-01|4713-01-01 BC|10000-01-01|294276-12-31 23:59:59.5|2024-02-29 00:00:00.000010"
	const reals = "0|-0|NaN|Infinity|-Infinity|0.0001|0.00009999999|100000|999999.94|1e6|1e-45|3.4028235e38"
	values := map[string][]string{}
	for name, edges := range map[string]string{
		"float4": reals, "float8": reals + "|1e23|1e15|999999999999999.9|5e-324|1.7976931348623157e308",
		"uuid": "00112233-4455-6677-8899-aabbccddeeff",
		"date": moments + "|5874897-12-31", "timestamp": moments, "timestamptz": moments,
	} {
		values[name] = strings.Split(edges, "|")
	}
	add := func(name, value string) { values[name] = append(values[name], value) }
	random := rand.New(rand.NewPCG(1, 2))
	short := func(exponents int) string { // few digits make a value that lies halfway likely
		return strconv.FormatInt(random.Int64N(1<<random.IntN(55)), 10) + "e" + strconv.Itoa(random.IntN(exponents)-exponents/2)
	}
	for i := range 2100 {
		add("float8", strconv.FormatFloat(math.Float64frombits(random.Uint64()), 'g', -1, 64))
		add("float8", strconv.FormatFloat(math.Ldexp(1, i%2098-1074), 'g', -1, 64))
		add("float8", short(50))
		add("float4", strconv.FormatFloat(float64(math.Float32frombits(random.Uint32())), 'g', -1, 32))
		add("float4", strconv.FormatFloat(math.Ldexp(1, i%277-149), 'g', -1, 32))
		add("float4", short(30))
		add("float8", strconv.FormatFloat(math.Ldexp(1+random.Float64(), i%64-14), 'g', -1, 64))
		add("float8", strconv.FormatFloat(math.Ldexp(float64(random.Int64N(1<<random.IntN(54))), -random.IntN(30)), 'g', -1, 64)) // ties
		add("float4", strconv.FormatFloat(math.Ldexp(float64(random.Int64N(1<<random.IntN(25))), -random.IntN(20)), 'g', -1, 32))
		day := "J" + strconv.Itoa(random.IntN(6_000_000))
		add("date", day)
		add([]string{"timestamp", "timestamptz"}[i%2], day+strconv.FormatFloat(random.Float64(), 'f', 12, 64)[1:])
	}
	return values
}

func TestPrintersAgreeWithTheServer(t *testing.T) {
	t.Parallel()
	tx, err := pgtest.Pool(t).Begin(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer end(tx)
	if _, err := tx.Exec(t.Context(), settings("test")); err != nil {
		t.Fatal(err)
	}
	all := samples()
	if len(all) != len(printers) {
		t.Errorf("%d of the %d printers have samples", len(all), len(printers))
	}
	for name, values := range all {
		result := tx.Conn().PgConn().ExecParams(t.Context(), "SELECT v, v, to_json(v) FROM unnest(string_to_array($1, '|')::"+name+"[]) v",
			[][]byte{[]byte(strings.Join(values, "|"))}, nil, nil, []int16{pgtype.BinaryFormatCode, pgtype.TextFormatCode, pgtype.TextFormatCode}).Read()
		if result.Err != nil {
			t.Fatal(result.Err)
		}
		oid := result.FieldDescriptions[0].DataTypeOID
		asJSON, wrong := jsonPrinter(column{OID: oid}), 0
		for _, row := range result.Rows {
			text, inJSON := string(printers[oid](nil, row[0])), string(asJSON(nil, row[0]))
			if text != string(row[1]) || inJSON != string(row[2]) {
				t.Errorf("%s: got %s and %s, want %s and %s", name, text, inJSON, row[1], row[2])
				if wrong++; wrong == 5 {
					break
				}
			}
		}
	}
}

func TestRowsAreEncodedWithNoAllocation(t *testing.T) { //nolint:paralleltest // it counts the whole process's allocations
	eight := []byte{0x43, 0x70, 3, 4, 5, 6, 7, 8}
	columns := []column{
		{OID: pgtype.Int8OID}, {OID: pgtype.Float8OID}, {OID: pgtype.TimestamptzOID}, {OID: pgtype.UUIDOID},
		{OID: pgtype.NumericOID}, {OID: pgtype.TextOID}, {OID: pgtype.TextArrayOID, Element: pgtype.TextOID},
	}
	values := rowOf([][]byte{[]byte("-12"), eight, eight, make([]byte, 16), []byte("7.00"), []byte(`a "b"`), []byte(`{a,"b c"}`)})
	for _, out := range []string{"t.csv", "t.jsonl"} {
		e, line := newEncoder(Spec{Out: out}, columns), make([]byte, 0, 1024)
		if n := testing.AllocsPerRun(100, func() { e.appendRow(line, values) }); n > 0 {
			t.Errorf("%s: %v allocations a row", out, n)
		}
	}
}
