package pg

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/windrow-batch/windrow/internal/pgtest"
)

func TestScanShortcutsGiveWhatPgxDoes(t *testing.T) {
	t.Parallel()
	conn, err := pgx.Connect(t.Context(), pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	const (
		floats  = `{0,-0,1.50,0.1,-1e-7,1e22,1e23,9007199254740993,0.30000000000000004,1e-310,1.7e308,NaN,Infinity}`
		moments = `{0001-01-01,0001-12-31 BC,1883-01-01 12:00,1969-12-31 23:59:59.999999,2024-02-29 01:02:03.5,9999-12-31 23:00,10000-01-01,infinity}`
		instant = `timestamp '0001-01-01' + random() * interval '3650000 days'`
	)
	var targets []reflect.Type
	for _, zero := range []any{0, int32(0), int64(0), 0.0, false, "", time.Time{}} {
		targets = append(targets, reflect.TypeOf(zero), reflect.PointerTo(reflect.TypeOf(zero)))
	}
	for _, c := range []struct{ sqlType, edges, random string }{
		{"int2", `{0,-32768,32767}`, "random() * 100"},
		{"int4", `{-2147483648,2147483647}`, "random() * 1e9"},
		{"int8", `{-9223372036854775808,9223372036854775807,2147483648,-2147483649}`, "(random() - 0.5) * 10 ^ (n % 19)"},
		{"float8", floats, "(random() - 0.5) * 10 ^ (n % 40 - 20)"},
		{"numeric", floats, "round((random()::numeric - 0.5) * 1000 / 7, n % 25)"},
		{"bool", `{t,f}`, "random() < 0.5"},
		{"text", `{"",é," a\\b "}`, "md5(n::text)"},
		{"bpchar", `{"a  "}`, "n::text"},
		{"date", moments, instant},
		{"timestamp", moments, instant},
		{"timestamptz", moments, instant},
	} {
		results, err := conn.PgConn().Exec(t.Context(), fmt.Sprintf(`SET DateStyle = ISO; SET TimeZone = 'America/St_Johns';
			SELECT unnest('%s'::%s[]) UNION ALL SELECT (%s)::%[2]s FROM generate_series(1, 300) n`, c.edges, c.sqlType, c.random)).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		oid, taken := results[2].FieldDescriptions[0].DataTypeOID, 0
		for _, target := range targets {
			for _, row := range results[2].Rows {
				got, want := reflect.New(target), reflect.New(target)
				if shortcut := shortcutTo(got.Interface(), oid, conn.TypeMap()); shortcut == nil || !shortcut(row[0]) {
					continue
				}
				taken++
				err := conn.TypeMap().Scan(oid, pgtype.TextFormatCode, row[0], want.Interface())
				show := func(v reflect.Value) string { return fmt.Sprintf("%#v", reflect.Indirect(v.Elem())) } // which tells -0 from 0
				if err != nil || !reflect.DeepEqual(got.Interface(), want.Interface()) || show(got) != show(want) {
					t.Errorf("the %s %s gives the %s %s, and with pgx %s (error: %v)", c.sqlType, row[0], target, show(got), show(want), err)
				}
			}
		}
		if taken < 300 {
			t.Errorf("only %d values of %s took a shortcut", taken, c.sqlType)
		}
	}
}
