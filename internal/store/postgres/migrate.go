package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/jackc/pgx/v5"
)

// Migrations run in order of name, and a database's version is the number that it has had,
// so one that has been released must never change.
//
//go:embed migrations/*.sql
var migrations embed.FS

// Statements at start-up go unprepared, as all others do, for the sake of poolers.
const unprepared = pgx.QueryExecModeExec

// migrate is one transaction, under a lock that makes gateways which start together take turns.
// A database that is up to date needs no right to create anything.
func migrate(ctx context.Context, conn *pgx.Conn) error {
	names, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SET LOCAL lock_timeout = '1min'; SELECT pg_advisory_xact_lock(1399156064, 0)`); err != nil {
			return err
		}
		version, err := schemaVersion(ctx, tx)
		switch {
		case err != nil || version == len(names):
			return err
		case version > len(names):
			return fmt.Errorf("its tables were written by a newer version of Semel (schema %d; this one reads up to %d); upgrade Semel",
				version, len(names))
		}
		for _, name := range names[version:] {
			script, err := migrations.ReadFile(name)
			if err != nil {
				return err
			}
			if _, err := tx.Exec(ctx, string(script)); err != nil {
				return fmt.Errorf("applying %s: %w", name, err)
			}
		}
		_, err = tx.Exec(ctx, `UPDATE semel_schema SET version = $1`, unprepared, len(names))
		return err
	})
}

func schemaVersion(ctx context.Context, tx pgx.Tx) (version int, err error) {
	// Unlike to_regclass, a query of the catalog sees a table that was made while we waited for the lock.
	var exists bool
	err = tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relname = 'semel_schema' AND n.nspname = ANY (current_schemas(false)))`, unprepared).Scan(&exists)
	if err != nil {
		return 0, err
	}
	if exists {
		err = tx.QueryRow(ctx, `SELECT version FROM semel_schema`, unprepared).Scan(&version)
		return version, err
	}
	_, err = tx.Exec(ctx, `CREATE TABLE semel_schema (version integer PRIMARY KEY CHECK (version >= 0), pinged timestamptz);
		INSERT INTO semel_schema VALUES (0)`)
	if err != nil {
		return 0, fmt.Errorf("creating Semel's tables, which needs the CREATE right on a schema in the role's search_path: %w", err)
	}
	return 0, nil
}

// checkServer finds now what would otherwise fail the first request, or lose its record.
func checkServer(ctx context.Context, conn *pgx.Conn, logger *slog.Logger) error {
	var readOnly, fsync bool
	var lacking string
	err := conn.QueryRow(ctx, `SELECT current_setting('transaction_read_only')::boolean, current_setting('fsync')::boolean,
		(SELECT coalesce(string_agg(privilege || ' on ' || relname, ', ' ORDER BY relname, privilege), '')
		 FROM pg_class, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) privilege
		 WHERE relkind = 'r' AND relname LIKE 'semel\_%' AND pg_table_is_visible(oid) AND NOT has_table_privilege(oid, privilege))`,
		unprepared).Scan(&readOnly, &fsync, &lacking)
	switch {
	case err != nil:
		return err
	case readOnly:
		return errors.New("it is read-only, as a standby is; name the primary, or list all hosts and add target_session_attrs=read-write")
	case lacking != "":
		return fmt.Errorf("permission denied: the role lacks %s", lacking)
	case !fsync:
		logger.Warn("PostgreSQL runs with fsync=off: if its machine crashes it can lose records, and a key can then run twice")
	}
	return nil
}
