// Package sqlite keeps records in one SQLite file.
//
// One goroutine writes. It puts all the batches that are waiting into one transaction, so they share
// a wait for the disk: the busier the store, the less each costs. Other processes may use the same
// file safely, but they take turns at it, so they add no speed.
package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel/internal/record"
	"github.com/semel/semel/internal/sqlitefile"
)

//go:embed migrations/*.sql
var migrations embed.FS

var format = sqlitefile.Format{Name: "store", ApplicationID: 0x53656d53 /* "SemS" */, Migrations: migrations}

const (
	maxReaders = 4
	// sweepStep is the most that a sweep deletes in one transaction, and so what a write may wait behind.
	sweepStep = 128
)

// Store is a record.Store in a SQLite file.
type Store struct {
	db     *sql.DB
	writer *writer
}

var _ record.Store = (*Store)(nil)

// Open opens the store at path, and creates it if it is absent.
func Open(path string) (*Store, error) {
	db, err := sqlitefile.Open(path, format)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1 + maxReaders)
	db.SetMaxIdleConns(maxReaders)
	w, err := startWriter(db)
	if err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("opening the store %s: %w", path, sqlitefile.Explain(err))
	}
	return &Store{db: db, writer: w}, nil
}

// Close finishes the commits that are waiting, and closes the file.
func (s *Store) Close() error {
	return errors.Join(s.writer.close(), s.db.Close())
}

// Now is this machine's clock, which every process on the file shares.
func (s *Store) Now() time.Time { return time.Now() }

// Commit implements record.Store.
func (s *Store) Commit(ctx context.Context, batch *record.Batch) (record.Result, error) {
	j := &job{batch: *batch}
	if ctx.Done() != nil {
		// The writer may go on reading after the caller has left and reused its slices.
		j.batch = record.Batch{
			Writes: slices.Clone(batch.Writes), Expiries: slices.Clone(batch.Expiries),
			Adds: slices.Clone(batch.Adds), Frees: slices.Clone(batch.Frees), Takes: slices.Clone(batch.Takes),
		}
	}
	if err := s.writer.do(ctx, j); err != nil {
		return record.Result{}, err
	}
	return j.result, nil
}

// Sweep implements record.Store.
func (s *Store) Sweep(ctx context.Context, n int) (int, error) {
	swept, now := 0, int64(record.At(s.Now()))
	for _, sweep := range []statement{sweepRows, sweepTallies} {
		for left := n; left > 0; left -= sweepStep {
			var deleted int64
			step := int64(min(left, sweepStep))
			if err := s.writer.do(ctx, &job{chore: func(c *conn) { deleted = c.exec(sweep, now, step) }}); err != nil {
				return swept, err
			}
			if swept += int(deleted); deleted < step {
				break
			}
		}
	}
	return swept, nil
}

// Ping makes a real write.
func (s *Store) Ping(ctx context.Context) error {
	return s.writer.do(ctx, &job{chore: func(c *conn) { c.exec(ping) }})
}
