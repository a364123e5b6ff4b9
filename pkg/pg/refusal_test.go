package pg

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func TestRefusalInOtherLanguages(t *testing.T) {
	t.Parallel()
	table := target{env: steptest.Env(t), table: "t", bareName: "t"}
	for _, where := range []string{
		`COPY t, line 3, column v: "x, line 9"`,
		`COPY t, Zeile 3, Spalte v: »x«`,
		`COPY t, ligne 3, colonne v : « x »`,
		`COPY t, строка 3, столбец v: "x"`,
	} {
		err := &pgconn.PgError{Code: "42601", Message: "malformed", Where: where}
		if got := table.refusal(err, 0); !step.IsReject(got) || got.Error() != `column "v": malformed` || table.stoppedAt(err) != 2 {
			t.Errorf("%s: got %q, at row %d", where, got, table.stoppedAt(err))
		}
	}
}
