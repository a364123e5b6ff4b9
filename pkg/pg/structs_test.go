package pg_test

import (
	"database/sql"
	"encoding/json"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

type level int

func (l level) String() string { return "high" }

type stamped struct{ CreatedAt time.Time }

type everything struct {
	OrderID int32
	stamped
	Name    string `db:"Full Name"`
	Skipped string `db:"-"`
	Note    *string
	Paid    bool
	Share   float32
	Big     uint64
	Data    []byte
	Tags    []string
	Extra   map[string]int
	Raw     json.RawMessage
	Ref     [16]byte
	Host    *netip.Addr
	Wait    time.Duration
	Maybe   sql.NullString
	Level   level
	Mood    string
}

func TestStructsGoInAndOut(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (order_id int PRIMARY KEY, created_at timestamptz, "Full Name" text, note text,
		paid bool, share numeric, big numeric, data bytea, tags text[], extra jsonb, raw json, ref uuid, host inet, wait interval, maybe text, level int, mood mood)`)
	at := stamped{time.Unix(1_700_000_000, 5000)}
	items := []everything{
		{OrderID: 1, stamped: at, Mood: "ok"},
		{2, at, "a\tb", "", new(""), true, 0.1, 1<<64 - 1, []byte{0, '\\'}, []string{"a,b", "NULL", ""}, map[string]int{"a": 1}, json.RawMessage(`[1]`),
			[16]byte{1}, new(netip.MustParseAddr("10.0.0.1")), time.Minute, sql.NullString{Valid: true}, 3, "ok"},
		{OrderID: 3, stamped: at, Note: new("x"), Data: []byte{}, Tags: []string{}, Extra: map[string]int{"b": 2}, Mood: "ok"},
	}
	wantRejects(t, write(t, env, pg.CopyStructs[everything]("t"), items...), "")
	wantRows(t, env.DB, `SELECT concat(share, '/', level, '/', num_nulls(note, data, tags, extra, raw, host, maybe)) FROM t ORDER BY order_id`, "0/0/7", "0.1/3/0", "0/0/3")
	got := steptest.CheckReader(t, env, func() step.Reader[everything, pg.After] {
		return pg.SelectStructs[everything](pg.Source{Table: "t", Key: "order_id"}.All())
	})
	if !reflect.DeepEqual(got, items) {
		t.Errorf(" got %+v\nwant %+v", got, items)
	}
}

func TestUnfitStructs(t *testing.T) {
	t.Parallel()
	type hidden struct{ id int }
	type twice struct {
		ID    int
		Other int `db:"id"`
	}
	env := steptest.Env(t)
	wantError(t, pg.CopyStructs[int]("t").Open(t.Context(), env, step.None{}), "not a struct")
	wantError(t, write(t, env, pg.CopyStructs[hidden]("t"), hidden{id: 1}).Err, "no exported field")
	wantError(t, pg.SelectStructs[twice](pg.Keys{}).Open(t.Context(), env, pg.After{}), `two fields stand for the column "id"`)
	wantError(t, pg.Batch[entry]("SELECT @id, @typo").Open(t.Context(), env, step.None{}), "which are @id, @v")
}

type entry struct {
	ID int64
	V  string
}

func TestBatch(t *testing.T) {
	t.Parallel()
	env := database(t, `CREATE TABLE t (id int PRIMARY KEY, v text CHECK (v <> 'bad') UNIQUE INITIALLY DEFERRED)`)
	upsert := pg.Batch[entry](`INSERT INTO t VALUES (@id, @v) ON CONFLICT (id) DO UPDATE SET v = @v || '@id'`)
	got := write(t, env, upsert, entry{1, "a"}, entry{2, "bad"}, entry{1 << 40, "c"}, entry{4, "d"}, entry{5, "d"}, entry{1, "e"})
	wantRejects(t, got, "check constraint", 2, 3, 5)
	wantRows(t, env.DB, `SELECT id || v FROM t ORDER BY id`, "1e@id", "4d")

	type typed struct {
		Data []byte
		Tags []string
		Note *string
		Wait time.Duration
	}
	windrowtest.Exec(t, env.DB, `CREATE TABLE u (data bytea, tags text[], note text, wait interval)`)
	insert := pg.Batch[typed](`INSERT INTO u VALUES (@data, @tags, @note, @wait)`)
	wantRejects(t, write(t, env, insert, typed{}, typed{[]byte{0, '\\'}, []string{"a b"}, new(""), time.Hour}), "")
	wantRows(t, env.DB, `SELECT concat_ws('|', data, tags, note, wait) FROM u ORDER BY wait`, "00:00:00", `\x005c|{"a b"}||01:00:00`)
	wantError(t, write(t, env, pg.Batch[entry](`DELETE FROM none WHERE id = @id`), entry{}).Err, `"none" does not exist`)
}
