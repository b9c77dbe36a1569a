package postgres

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// schemaSQL makes the table that kine's queries expect, in one transaction.
const schemaSQL = `
	CREATE TABLE IF NOT EXISTS kine (id bigserial PRIMARY KEY, name text COLLATE "C", created integer, deleted integer,
		create_revision bigint, prev_revision bigint, lease integer, value bytea, old_value bytea);
	CREATE UNIQUE INDEX IF NOT EXISTS kine_name_prev_revision_uindex ON kine (name, prev_revision);
	CREATE INDEX IF NOT EXISTS kine_name_id_index ON kine (name, id);
	CREATE INDEX IF NOT EXISTS kine_list_query_index ON kine (name, id DESC, deleted)`

func errorCode(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// reachOrCreate makes the database if it is absent, and the user may.
func reachOrCreate(ctx context.Context, db *sql.DB, c pgx.ConnConfig) error {
	absent := db.PingContext(ctx)
	if errorCode(absent) != pgerrcode.InvalidCatalogName {
		return absent
	}
	create := "CREATE DATABASE " + pgx.Identifier{c.Database}.Sanitize()
	c.Database = "postgres"
	other := stdlib.OpenDB(c)
	defer func() { _ = other.Close() }()
	if _, err := other.ExecContext(ctx, create); err != nil {
		return errors.Join(absent, err)
	}
	return nil
}

// ensureTable looks first, as even an index that exists waits for every writer, and holds up the next.
func ensureTable(ctx context.Context, db *sql.DB) error {
	var made bool
	err := db.QueryRowContext(ctx, `SELECT to_regclass('kine_list_query_index') IS NOT NULL`).Scan(&made)
	if err == nil && !made {
		_, err = db.ExecContext(ctx, schemaSQL)
	}
	return err
}
