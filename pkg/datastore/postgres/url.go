package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/lite/lite/pkg/config"
)

// parse reads the URL as libpq does, but for the database's name, which is kine's.
func parse(d config.Datastore) (*pgx.ConnConfig, error) {
	u, err := url.Parse(string(d.Endpoint))
	if err != nil {
		return nil, errors.New("the URL cannot be read") // the error would show it
	}
	u.Scheme, u.Path = "postgres", "/"+strings.ToLower(cmp.Or(strings.Trim(u.Path, "/"), "kubernetes"))
	// The query is not encoded again, as that writes a space as a plus, which libpq takes for a plus.
	set := func(name, value string) {
		value = strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
		u.RawQuery = strings.TrimPrefix(strings.TrimSuffix(u.RawQuery, "&")+"&"+name+"="+value, "&")
	}
	for name, file := range map[string]string{"sslrootcert": d.CAFile, "sslcert": d.CertFile, "sslkey": d.KeyFile} {
		if file != "" {
			set(name, file)
		}
	}
	parsed, err := pgx.ParseConfig(u.String())
	// libpq's default checks no certificate, and falls back to plain text.
	if err == nil && !u.Query().Has("sslmode") && (d.CAFile+d.CertFile != "" || isRemote(parsed)) {
		set("sslmode", "verify-full")
		parsed, err = pgx.ParseConfig(u.String())
	}
	if err != nil {
		// Its own text has the URL.
		problem := fmt.Sprintf("datastore-endpoint: %s, or its certificates: %v", d.Endpoint, errors.Unwrap(err))
		return nil, &config.Problems{Errors: []string{problem}}
	}
	return parsed, nil
}

func isRemote(c *pgx.ConnConfig) bool {
	return !config.OnThisMachine(c.Host) ||
		slices.ContainsFunc(c.Fallbacks, func(other *pgconn.FallbackConfig) bool { return !config.OnThisMachine(other.Host) })
}

// explainTLS adds the remedy to a failure to verify the database.
func explainTLS(err error) error {
	if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
		return fmt.Errorf("%w (give its authority as datastore-cafile, and a name from its certificate in the URL)", err)
	}
	if strings.Contains(err.Error(), "server refused TLS") {
		return fmt.Errorf("%w (turn ssl on in PostgreSQL, or add sslmode=disable to the URL if you trust the network)", err)
	}
	return err
}

// isPooled reports whether a pooler such as PgBouncer is in between, where prepared statements
// belong to sessions that change hands. It gives its clients process ids of its own.
func isPooled(ctx context.Context, db *sql.DB) (pooled bool, err error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return false, err
	}
	defer func() { _ = conn.Close() }()
	err = conn.Raw(func(raw any) error {
		var pid uint32
		c := raw.(*stdlib.Conn).Conn()
		err := c.QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&pid)
		pooled = pid != c.PgConn().PID()
		return err
	})
	return pooled, err
}
