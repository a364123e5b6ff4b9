package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/internal/flow"
)

func (a *app) sqlVerb() *cobra.Command {
	return &cobra.Command{
		Use:   "sql [QUERY]",
		Short: "Run SQL in the database",
		Long: `Run SQL in the database: QUERY, or else what comes on standard input, with a
prompt on a terminal. A terminal gets a table with long values cut short. Anything
else gets whole values, separated by tabs and escaped as COPY would.`,
		Example: `  manager sql 'SELECT * FROM orders LIMIT 5'
  manager sql < script.sql`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return flow.Hint(errors.New("sql takes its query as one argument"), "put it in quotes")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			config, err := a.database(ctx)
			if err != nil {
				return err
			}
			config.ConnConfig.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
				fmt.Fprintf(a.stderr, "%s: %s\n", strings.ToLower(notice.SeverityUnlocalized), printable(notice.Message))
			}
			pool, err := engine.OpenPool(ctx, config, 1, a.log)
			if err != nil {
				return err
			}
			defer pool.Close()
			conn, err := pool.Acquire(ctx)
			if err != nil {
				return err
			}
			defer conn.Release()
			switch db := conn.Conn().PgConn(); {
			case len(args) == 1:
				return a.query(ctx, db, args[0])
			case isTerminal(os.Stdin):
				return a.prompt(ctx, db)
			default:
				script, err := io.ReadAll(os.Stdin)
				if err != nil {
					return err
				}
				return a.query(ctx, db, string(script))
			}
		},
	}
}

func (a *app) prompt(ctx context.Context, db *pgconn.PgConn) error {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for in := bufio.NewScanner(os.Stdin); in.Scan(); {
			lines <- in.Text()
		}
	}()
	fmt.Fprintln(a.stderr, "End a statement with a semicolon. Ctrl-D leaves.")
	for statement := ""; ; {
		if strings.TrimSpace(statement) == "" {
			fmt.Fprint(a.stderr, "sql> ")
		} else {
			fmt.Fprint(a.stderr, "...> ")
		}
		select {
		case <-ctx.Done():
			return nil
		case line, more := <-lines:
			if !more || asksToLeave(statement, line) {
				return nil
			}
			statement += line + "\n"
		}
		if strings.HasSuffix(strings.TrimSpace(statement), ";") || isPsqlCommand(statement) {
			if err := a.query(ctx, db, statement); db.IsClosed() {
				return err
			} else if err != nil {
				a.printError("error: ", err)
			}
			statement = ""
		}
	}
}

// asksToLeave knows psql's ways. Within a statement, exit and quit may be SQL.
func asksToLeave(statement, line string) bool {
	word := strings.TrimSuffix(strings.TrimSpace(line), ";")
	return word == `\q` || strings.TrimSpace(statement) == "" && (word == "exit" || word == "quit")
}

func isPsqlCommand(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), `\`) }

// query prints each result as it arrives, so that its size does not matter.
func (a *app) query(ctx context.Context, db *pgconn.PgConn, sql string) error {
	if isPsqlCommand(sql) {
		return flow.Refuse(flow.Hint(errors.New("only psql knows the commands that begin with a backslash"),
			"to list the tables: SELECT schemaname, relname FROM pg_stat_user_tables; the db command prints the private Postgres's URL for psql"))
	}
	out := bufio.NewWriter(a.stdout)
	var printer resultPrinter = &tabPrinter{out}
	if a.json {
		printer = &jsonPrinter{out: out}
	} else if isTerminal(os.Stdout) {
		printer = &tablePrinter{out: out}
	}
	results := db.Exec(ctx, sql)
	for results.NextResult() {
		result := results.ResultReader()
		columns := make([]string, len(result.FieldDescriptions()))
		for i, field := range result.FieldDescriptions() {
			columns[i] = field.Name
		}
		printer.begin(columns)
		for result.NextRow() {
			printer.row(result.Values())
		}
		tag, _ := result.Close() // results.Close reports it
		printer.end()
		if len(columns) == 0 && tag.String() != "" {
			fmt.Fprintln(a.stderr, tag)
		}
	}
	err := results.Close()
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		err = flow.Hint(errors.New(strings.TrimSpace(pgErr.Message+"\n"+pgErr.Detail)), pgErr.Hint)
	}
	if printer, ok := printer.(*jsonPrinter); ok {
		a.printed = true
		printer.close(err)
	}
	return errors.Join(err, out.Flush())
}
