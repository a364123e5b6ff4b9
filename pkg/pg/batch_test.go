package pg_test

import (
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/pkg/pg"
)

type shouted string

func (s *shouted) Value() (driver.Value, error) { return strings.ToUpper(string(*s)), nil }

func TestBatchStoresWhatCopyStructsDoes(t *testing.T) {
	t.Parallel()
	type row struct {
		A    shouted
		B    float32
		C    int64
		D    []byte
		E, F string
		G    *int
		H    []int
	}
	env := database(t, `CREATE DOMAIN blob AS bytea; CREATE DOMAIN list AS int[];
		CREATE TABLE t (a text, b numeric, c text, d blob, e text, f text, g int, h list)`)
	item := row{"a", 0.1, 5, []byte{0, '\\'}, `\N`, "\t", nil, []int{1}}
	wantRejects(t, write(t, env, pg.CopyStructs[row]("t"), item), "")
	wantRejects(t, write(t, env, pg.Batch[row]("INSERT INTO t VALUES (@a, @b, @c, @d, @e, @f, @g, @h)"), item), "")
	const want = "A|0.1|5|\\x005c|\\N|\t|{1}"
	wantRows(t, env.DB, "SELECT concat_ws('|', a, b, c, d, e, f, g, h) FROM t", want, want)
}
