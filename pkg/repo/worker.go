package repo

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Worker is a process that takes step requests or, if it has no slots, a resident
// manager that takes runs.
type Worker struct {
	Name string `json:"name"`
	// Crew is empty for resident workers. Embedded ones have their process's own.
	Crew      string    `json:"crew,omitempty"`
	Jobs      []string  `json:"jobs"`
	Slots     int       `json:"slots"`
	StartedAt time.Time `json:"started_at"`
}

// NewName returns a name for this process that no other has, and that tells people where it is.
func NewName() string {
	host, _ := os.Hostname() // without it the name is still unique
	return fmt.Sprintf("%s-%d-%s", host, os.Getpid(), strings.ToLower(newToken()[:4]))
}

func (b *batch) announce(w Worker) {
	b.add(`INSERT INTO wr.worker (name, crew, jobs, slots, expires_at) VALUES ($1, $2, $3, $4, clock_timestamp() + $5)
		ON CONFLICT (name) DO UPDATE SET expires_at = excluded.expires_at`, w.Name, w.Crew, w.Jobs, w.Slots, LeaseTime)
}

// Enlist lists w as live until leave is called or the process dies.
func (s *Store) Enlist(ctx context.Context, w Worker) (leave func(), err error) {
	err = s.quick(ctx, func(b *batch) {
		b.add(`DELETE FROM wr.worker WHERE name IN (SELECT name FROM wr.worker WHERE expires_at < clock_timestamp() FOR UPDATE SKIP LOCKED)`)
		b.announce(w)
	})
	if err != nil {
		return nil, err
	}
	h := s.heart
	h.mu.Lock()
	defer h.mu.Unlock()
	h.workers[w.Name] = w
	return func() {
		h.mu.Lock()
		delete(h.workers, w.Name)
		h.mu.Unlock()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), heartbeat)
		defer cancel()
		_ = s.quick(ctx, func(b *batch) { b.add(`DELETE FROM wr.worker WHERE name = $1`, w.Name) }) // or else it lapses
	}, nil
}

// Workers returns the live workers and resident managers.
func (s *Store) Workers(ctx context.Context) ([]Worker, error) {
	return query(ctx, s, s.pool, pgx.RowToStructByPos[Worker],
		`SELECT name, crew, jobs, slots, started_at FROM wr.worker WHERE expires_at > clock_timestamp() ORDER BY started_at, name`)
}

// WorkerReport is a live worker or resident manager, with what it holds.
type WorkerReport struct {
	Worker
	Role  string    `json:"role"` // worker or manager
	Holds []Holding `json:"holds"`
}

// Holding is a partition that a worker owns.
type Holding struct {
	Execution int64  `json:"execution"`
	Job       string `json:"job"`
	Step      string `json:"step"`
	Partition int    `json:"partition"`
	Read      int64  `json:"read"`
}

// Holdings returns the live workers and resident managers, with what each holds.
func (s *Store) Holdings(ctx context.Context) ([]WorkerReport, error) {
	return query(ctx, s, s.pool, pgx.RowToStructByPos[WorkerReport], `
		SELECT name, crew, jobs, slots, started_at, CASE slots WHEN 0 THEN 'manager' ELSE 'worker' END, coalesce(held.holds, '[]')
		FROM wr.worker w LEFT JOIN (
			SELECT p.worker, json_agg(json_build_object('execution', l.execution_id, 'job', i.job, 'step', s.name,
				'partition', p.number, 'read', p.read) ORDER BY p.id) AS holds
			FROM wr.lease l JOIN wr.partition p ON p.id = l.partition_id AND p.token = l.token
			JOIN wr.step s ON s.id = p.step_id JOIN wr.instance i ON i.id = s.instance_id GROUP BY p.worker) held ON held.worker = w.name
		WHERE expires_at > clock_timestamp() ORDER BY started_at, name`)
}
