package main

import (
	"fmt"
	"strings"
)

// shapesSuite times inputs and tables that are unlike those of the other suites. Each takes Windrow about a second.
var shapesSuite = suite{"shapes", []benchCase{
	single("two-columns", loading{shape: twoColumns, format: csv}.run),
	single("200-columns", loading{shape: manyColumns, format: csv}.run),
	single("large-records", loading{shape: largeRecords, format: csv, multiline: true}.run),
	single("small-files", loading{shape: narrow.sized(10_000 * smallFileRows), format: smallFiles}.run),
	single("gzip", loading{shape: narrow.sized(1_000_000), format: gzipCSV}.run),
	single("zstd", loading{shape: narrow.sized(1_000_000), format: zstdCSV}.run),
	single("json-array", fromArray(narrow.sized(500_000)).run),
	single("new-table", intoMissing(inferable).run),
	single("indexed", intoIndexed(narrow.sized(300_000)).run),
	single("upsert", upserting(narrow.sized(300_000)).run),
	single("replace", replacing(narrow.sized(500_000)).run),
	single("replace-live", replacingLive(narrow.sized(500_000)).run),
	single("replace-viewed", replacingViewed(narrow.sized(500_000)).run),
	single("bad-values", withBadValues(narrow.sized(300_000)).run),
	single("refused-rows", withRefusedRows(narrow.sized(300_000)).run),
	single("orphan-rows", withOrphans(narrow.sized(300_000)).run),
	single("export-text", exporting{wide.sized(300_000), csv}.run),
	single("export-gzip", exporting{narrow.sized(1_000_000), gzipCSV}.run),
	single("export-zstd", exporting{narrow.sized(1_000_000), zstdCSV}.run),
}}

var twoColumns = repeating("pairs", "2 integers", 4_000_000, 1, func(int) (string, string) { return "integer", "h % 1000000" })

var manyColumns = repeating("readings", "200 columns", 50_000, 199, func(i int) (string, string) {
	seed := fmt.Sprintf("(h / %d)", 7*i+1)
	switch i % 4 {
	case 0:
		return "integer", seed + " % 100000"
	case 1:
		return "numeric(8,2)", "round(" + seed + " % 100000 / 100.0, 2)"
	case 2:
		return "date", "date '2020-01-01' + (" + seed + " % 2003)::int"
	}
	return "text", "CASE WHEN " + seed + " % 5 > 0 THEN 'k' || to_hex(" + seed + " % 1000000007) END"
})

// largeRecords has prose-like lines, with commas and quotes.
var largeRecords = repeating("documents", "1 MB", 100, 1, func(int) (string, string) {
	return "text", `(SELECT string_agg(md5((h # line)::text) || ', "' || md5((h # -line)::text) || '" is what the line says, and no more', e'\n')
		FROM generate_series(1, 9600) line)`
})

// inferable has the types that a scan of its CSV must arrive at.
var inferable = shape{
	table: table{
		name: "payments", key: "id", columns: "id, customer, amount, due, placed, note",
		definition: "id bigint, customer bigint, amount numeric, due date, placed timestamptz, note text", keyless: true,
	},
	title: "6 typed columns", rows: 1_000_000,
	values: `n, h % 1000000, ` + orderAmount + `, date '2020-01-01' + (h % 2003)::int,
		timestamptz '2020-01-01 00:00+00' + h % 170000000000 * interval '1 ms', 'note ' || to_hex(h)`,
}

func fromArray(sh shape) loading {
	return loading{shape: sh, format: jsonArray, byPsql: recipe{
		note: ", as one value, then `json_populate_recordset`", staging: "document text", first: "ALTER TABLE staged ALTER document SET STORAGE EXTERNAL",
		then: []string{fmt.Sprintf("INSERT INTO %[1]s SELECT r.* FROM staged, json_populate_recordset(NULL::%[1]s, document::json) r", sh.name)},
	}}
}

func intoMissing(sh shape) loading {
	told := recipe{note: ", after a `CREATE TABLE` that is told the types", first: sh.create("")}
	return loading{shape: sh, format: csv, about: ", types found by a scan", missing: true, byFloor: told, byPsql: told}
}

func intoIndexed(sh shape) loading {
	return loading{shape: sh, format: csv, about: ", 3 indexes", setup: []string{
		sh.addKey(), "CREATE INDEX ON " + sh.name + " (customer)", "CREATE INDEX ON " + sh.name + " (placed)",
	}}
}

// withAmount gives the rows of narrow that meet a condition another amount, of the type that cast names.
func withAmount(sh shape, condition, amount, cast string) shape {
	sh.values = strings.Replace(sh.values, orderAmount, fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s::%s END", condition, amount, orderAmount, cast), 1)
	return sh
}

// upserting changes a quarter of the rows, adds a quarter, and finds the other half as they are.
func upserting(sh shape) loading {
	old := withAmount(sh, "h % 4 = 1", "-1", "numeric")
	old.where = "h % 4 > 0"
	excluded := "excluded." + strings.ReplaceAll(sh.columns, ", ", ", excluded.")
	_, values, _ := strings.Cut(sh.columns, ", ") // the key comes first
	_, newValues, _ := strings.Cut(excluded, ", ")
	how := recipe{
		note: ", to a temporary table, then `INSERT … ON CONFLICT DO UPDATE` where a row differs", staging: "LIKE " + sh.name,
		then: []string{fmt.Sprintf("INSERT INTO %s AS t TABLE staged ON CONFLICT (%s) DO UPDATE SET (%s) = (%s) WHERE t IS DISTINCT FROM excluded",
			sh.name, sh.key, values, newValues)},
	}
	return loading{
		shape: sh, format: csv, about: ", upsert with half changed or new", old: old, setup: []string{sh.addKey()},
		flags: []string{"--mode", "upsert", "--key", sh.key}, byFloor: how, byPsql: how,
	}
}

func replacing(sh shape) loading {
	how := recipe{note: ", after a `TRUNCATE`, which shuts readers out", first: "TRUNCATE " + sh.name}
	return loading{
		shape: sh, format: csv, about: ", replacing as many", old: withAmount(sh, "true", "-1", "numeric"), setup: []string{sh.addKey()},
		flags: []string{"--mode", "replace"}, byFloor: how, byPsql: how,
	}
}

// replacingLive holds psql to what Windrow does for readers: they go on, and see the old rows until the
// commit. That takes one transaction, so the floor, whose connections each commit, keeps its TRUNCATE.
func replacingLive(sh shape) loading {
	l := replacing(sh)
	l.about += " while readers go on"
	l.byPsql = recipe{note: ", between a `DELETE` and an `ANALYZE`, in one transaction", first: "DELETE FROM " + sh.name, then: []string{"ANALYZE " + sh.name}}
	return l
}

// replacingViewed has a table that cannot be swapped for another.
func replacingViewed(sh shape) loading {
	l := replacingLive(sh)
	l.about = ", replacing as many under a view"
	l.setup = append(l.setup, "CREATE VIEW seen AS TABLE "+sh.name)
	return l
}

// withRejects spoils the amount of 1 row in oneIn. psql can set rows aside only if it is told
// the test for a good one, and so it is. The floor gets only the good rows.
func withRejects(sh shape, oneIn int, about, amount, cast, good string) loading {
	spoilt := fmt.Sprintf("h %% %d = 0", oneIn)
	input := withAmount(sh, spoilt, amount, cast)
	sh.where = "NOT " + spoilt
	return loading{
		shape: sh, input: input, format: csv, about: about, flags: []string{"--max-rejects", "1000000000"}, rejects: true,
		byPsql: recipe{
			note:    ", to a temporary table, then sorted into two tables by a test that is written for this file",
			staging: strings.Replace(sh.definition, "amount numeric(12,2)", "amount "+cast, 1),
			then: []string{
				fmt.Sprintf("INSERT INTO %s SELECT %s FROM staged WHERE %s", sh.name, strings.Replace(sh.columns, "amount", "amount::numeric", 1), good),
				"CREATE TABLE rejects AS SELECT * FROM staged WHERE NOT " + good,
			},
		},
	}
}

func withBadValues(sh shape) loading {
	return withRejects(sh, 100, ", 1% not a number", "'n/a'", "text", "amount <> 'n/a'")
}

func withRefusedRows(sh shape) loading {
	const good = "amount >= 0"
	l := withRejects(sh, 100, ", 1% refused by a check", "-1", "numeric", good)
	l.setup = []string{"ALTER TABLE " + sh.name + " ADD CHECK (" + good + ")"}
	return l
}

// withOrphans has amounts refer to a list of 10,000 prices.
func withOrphans(sh shape) loading {
	const price = "round(h % 10000 / 100.0, 2)"
	l := withRejects(sh, 1000, ", 0.1% refused by a foreign key", "-1", "numeric", "EXISTS (SELECT FROM prices WHERE price = amount)")
	l.rejects = false // pgloader loses good rows along with those that a foreign key refuses
	l.values, l.input.values = strings.Replace(l.values, orderAmount, price, 1), strings.Replace(l.input.values, orderAmount, price, 1)
	l.setup = []string{
		"CREATE TABLE prices (price numeric(12,2) PRIMARY KEY)", "INSERT INTO prices SELECT " + price + " FROM generate_series(0, 9999) h",
		"ANALYZE prices", "ALTER TABLE " + sh.name + " ADD FOREIGN KEY (amount) REFERENCES prices",
	}
	return l
}
