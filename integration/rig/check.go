package rig

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
)

// StagingTables is a query for the names of the staging tables.
const StagingTables = `SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE tablename ~ '^windrow_.*_[0-9a-f]{8}$'`

// Digest sums up a table's rows, in any order. A doubled row changes it.
func (s Site) Digest(table string) string {
	s.t.Helper()
	return Value[string](s, `SELECT count(*) || ' rows, ' || coalesce(md5(string_agg(md5(t::text), '' ORDER BY md5(t::text))), '') FROM `+table+` t`)
}

// CheckClean expects that, with every run ended, nothing of them remains: no staging
// table, lease, owned partition, open transaction or queued message.
func (s Site) CheckClean() {
	s.t.Helper()
	Eventually(s.t, func() error {
		if left := s.Leftovers(); len(left) > 0 {
			return fmt.Errorf("left over: %s", strings.Join(left, "; "))
		}
		return nil
	})
}

// Leftovers describes what [Site.CheckClean] would object to now.
func (s Site) Leftovers() []string {
	s.t.Helper()
	state := pgx.Identifier{cmp.Or(s.StateSchema, "windrow")}.Sanitize()
	left := Value[[]string](s, fmt.Sprintf(`SELECT ARRAY(
		SELECT 'staging table ' || name FROM (%[2]s) AS staging(name)
		UNION ALL SELECT 'staging record of ' || instance_id FROM %[1]s.windrow_staging
		UNION ALL SELECT 'lease of run ' || execution_id FROM %[1]s.windrow_lease
		UNION ALL SELECT 'owned partition ' || id FROM %[1]s.windrow_partition WHERE token IS NOT NULL
		UNION ALL SELECT 'live run ' || id FROM %[1]s.windrow_execution WHERE ended_at IS NULL
		UNION ALL SELECT 'transaction ' || application_name FROM pg_stat_activity
			WHERE datname = current_database() AND application_name LIKE 'windrow:%%')`, state, StagingTables))
	if s.NATS != nil {
		for stream, messages := range s.NATS.Queued(s.t) {
			if messages > 0 {
				left = append(left, fmt.Sprintf("%d messages in %s", messages, stream))
			}
		}
	}
	files, err := os.ReadDir(s.temp())
	Must(s.t, err)
	for _, file := range files {
		left = append(left, "temporary file "+file.Name())
	}
	return left
}
