package chaos

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/integration/rig/jobs"
)

// A workload is a command, with what it needs and what it makes.
type workload struct {
	name    string
	custom  bool   // it needs the program of the package jobs
	setup   string // SQL
	command string
	// input makes the file in the command, which is named inputName. An export has none.
	input  func(t testing.TB, seed uint64) []byte
	tables []string // those that it writes; with none, it writes files in the folder out
	copies bool     // its chunks use COPY
	staged bool     // nothing shows until it is published
	once   bool     // the command does nothing once it has completed
	// rival is another command that writes the same target.
	rival string
	// rows and rejects keep the undisturbed run honest: the rows of the first table or the lines of the files, and the records set aside.
	rows, rejects int

	mu          sync.Mutex
	undisturbed *result
}

const (
	inputName = "input"
	rivalName = "rival"
	records   = 1200

	keyless = `CREATE TABLE items (id bigint, note text); INSERT INTO items SELECT -n, 'old' FROM generate_series(1, 10) n`
	keyed   = `CREATE TABLE items (id bigint PRIMARY KEY, note text); INSERT INTO items SELECT n, 'old' FROM generate_series(-9, 100) n`
	load    = "load " + inputName + " --table=items "
)

var workloads = []*workload{
	{
		name: "arxiv", command: "run arxiv keep=all file=" + inputName, rival: "run arxiv file=" + rivalName,
		input:  func(t testing.TB, seed uint64) []byte { return rig.Snapshot(t, seed, records/2) },
		tables: []string{"raw_arxiv_entry", "arxiv_article_entry"}, copies: true, staged: true, rows: records / 2,
	},
	{
		name: "flow with a split", custom: true, setup: jobs.SplitTables, command: "run split file=" + inputName,
		input:  jsonItems(records / 2),
		tables: []string{"evens", "odds", "totals"}, copies: true, once: true, rows: records/4 - 2, rejects: 5,
	},
	{
		name: "rolling files", custom: true, command: "run roll file=" + inputName, rival: "run roll file=" + rivalName,
		input: jsonItems(records), staged: true, once: true, rows: records + records/25,
	},
	{
		name: "load, append", setup: keyless, command: load + "--mode=append", rival: "load " + rivalName + " --table=items --mode=replace",
		input:  csvItems(func(n int) string { return fmt.Sprint(n) }),
		tables: []string{"items"}, copies: true, once: true, rows: 10 + records,
	},
	{
		name: "load, upsert", setup: keyed, command: load + "--mode=upsert --key=id", rival: "load " + rivalName + " --table=items --mode=replace",
		input:  csvItems(func(n int) string { return fmt.Sprint(n*7%500 + 1) }), // each key comes in several partitions
		tables: []string{"items"}, copies: true, staged: true, rows: 10 + 500,
	},
	{
		name: "load, replace", setup: keyless + "; CREATE VIEW notes AS SELECT note FROM items", command: load + "--mode=replace",
		rival:  "load " + rivalName + " --table=items --mode=append",
		input:  jsonItems(records),
		tables: []string{"items", "notes"}, copies: true, staged: true, rows: records,
	},
	{
		name: "load with rejects", setup: keyless + "; ALTER TABLE items ADD CHECK (id % 100 <> 50)", command: load + "--mode=append --max-rejects=24",
		input: csvItems(func(n int) string { // we refuse 12, and Postgres 12 more: exactly the limit
			if n%100 == 0 {
				return fmt.Sprint("no", n)
			}
			return fmt.Sprint(n)
		}),
		tables: []string{"items"}, copies: true, once: true, rows: 10 + records - 24, rejects: 24,
	},
	{
		name:    "export",
		setup:   fmt.Sprintf(`CREATE TABLE items (id bigint PRIMARY KEY, note text); INSERT INTO items SELECT n, md5(n::text) FROM generate_series(1, %d) n`, records),
		command: "export --table=items --out=out/items.csv --items-per-file=25", rival: "export --table=items --out=out/items.csv --items-per-file=7",
		staged: true, rows: records + records/25,
	},
}

// note is text of uneven length. Each has the word that changeInput alters.
func note(dice *rand.Rand) string {
	return fmt.Sprintf("the %x%s", dice.Uint32(), strings.Repeat(" é", dice.IntN(20)))
}

func jsonItems(count int) func(testing.TB, uint64) []byte {
	return func(_ testing.TB, seed uint64) (content []byte) {
		dice := rand.New(rand.NewPCG(seed, 0))
		for n := 1; n <= count; n++ {
			content = fmt.Appendf(content, "{\"id\":%d,\"note\":%q}\n", n, note(dice))
		}
		return content
	}
}

// csvItems has a line end inside every tenth note.
func csvItems(id func(n int) string) func(testing.TB, uint64) []byte {
	return func(_ testing.TB, seed uint64) []byte {
		dice, content := rand.New(rand.NewPCG(seed, 0)), []byte("id,note\n")
		for n := 1; n <= records; n++ {
			text := note(dice)
			if n%10 == 3 {
				text = "\"" + text + "\n1,more\""
			}
			content = fmt.Appendf(content, "%s,%s\n", id(n), text)
		}
		return content
	}
}
