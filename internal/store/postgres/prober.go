package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// probeTimeout bounds how long a probe that was lost in an outage can delay the return from it.
const probeTimeout = 2 * time.Second

// prober owns the store's one connection outside the pool.
type prober struct {
	store *Store
	conn  *pgx.Conn
}

func (p *prober) connect(ctx context.Context, timeout time.Duration) (err error) {
	config := p.store.pool.Config()
	// The timeout is for each host, so that one which is silent does not hide the next.
	if config.ConnConfig.ConnectTimeout == 0 || timeout == probeTimeout {
		config.ConnConfig.ConnectTimeout = timeout
	}
	if config.BeforeConnect != nil {
		if err := config.BeforeConnect(ctx, config.ConnConfig); err != nil {
			return err
		}
	}
	if p.conn, err = pgx.ConnectConfig(ctx, config.ConnConfig); err == nil && config.AfterConnect != nil {
		if err = config.AfterConnect(ctx, p.conn); err != nil {
			p.disconnect()
		}
	}
	return err
}

func (p *prober) disconnect() {
	if p.conn != nil {
		hangUp(p.conn)
		p.conn = nil
	}
}

// probe reads the server's clock and its default isolation level.
func (p *prober) probe(ctx context.Context) error {
	if p.conn != nil && hungUp(p.conn.PgConn().Conn()) {
		p.disconnect()
	}
	if p.conn == nil {
		if err := p.connect(ctx, probeTimeout); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var micros int64
	var isolation string
	sent := time.Now()
	err := p.conn.QueryRow(ctx, `SELECT `+serverMicros+`, current_setting('transaction_isolation')`, unprepared).Scan(&micros, &isolation)
	if err != nil {
		p.disconnect()
		return err
	}
	p.store.clock.observe(sent, micros)
	p.store.isolate.Store(isolation != "read committed")
	return nil
}

// hangUp closes a connection without waiting long for a server that may be gone.
func hangUp(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), tick)
	defer cancel()
	_ = conn.Close(ctx)
}
