// Package monitor tests what resident processes show to Prometheus, probes and logs.
package monitor

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func get(t *testing.T, url, token string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	rig.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	rig.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	return string(body)
}

func expect(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)` + pattern).MatchString(text) {
			t.Errorf("nothing matches %s in:\n%s", pattern, text)
		}
	}
}

func addressOf(p *rig.Process) string {
	return regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(p.Says("address=").Stderr())[1]
}

func TestMetricsHealthAndLogs(t *testing.T) {
	const token = "a-token-that-is-long-enough"
	t.Setenv("WINDROW_TOKEN", token)
	s := rig.Distributed(t)
	worker := s.Worker("--listen=127.0.0.1:0").Await("worker ready")
	address := addressOf(worker)
	s.Start("worker", "--check="+address).Exits(0)

	const kept = `{"id":"1","doi":"10.1/x","title":"t","authors":"a","abstract":"b"}` + "\n"
	s.Manager("run", "arxiv", "file="+s.Write("in.jsonl", []byte(kept+kept+"{}\n{\n")), "--max-rejects=1").Exits(0)
	metrics := get(t, "http://"+address+"/metrics", "")
	expect(t, metrics,
		`^windrow_records_total{job="arxiv",outcome="written",step="import-raw"} 2$`,
		`^windrow_records_total{job="arxiv",outcome="filtered",step="import-raw"} 1$`,
		`^windrow_records_total{job="arxiv",outcome="rejected",step="import-raw"} 1$`,
		`^windrow_partitions_running{job="arxiv",step="build-articles"} 0$`)
	if strings.Contains(metrics, "execution") {
		t.Error("a metric is labelled by run")
	}
	worker.Says(`level=INFO msg="partition released" job=arxiv execution=1 step=import-raw partition=0 status=COMPLETED`)

	serve := s.Manager("serve", "--listen=127.0.0.1:0").Await("manager ready")
	expect(t, get(t, "http://"+addressOf(serve)+"/metrics", token),
		`^windrow_last_success_timestamp_seconds{job="arxiv"} 1\.\d+e\+09$`, `^windrow_last_progress_timestamp_seconds{job="arxiv"} 1\.\d+e\+09$`,
		`^windrow_runs_live{job="arxiv"} 0$`, `^windrow_workers 1$`)

	s.NATS.Kill()
	rig.Eventually(t, func() error {
		if answer := get(t, "http://"+address+"/readyz", ""); !strings.Contains(answer, "NATS cannot be reached") {
			return io.ErrNoProgress
		}
		return nil
	})
	s.Start("worker", "--check="+address).Exits(1).Says("NATS")
	expect(t, get(t, "http://"+address+"/healthz", ""), "^ok$")
}
