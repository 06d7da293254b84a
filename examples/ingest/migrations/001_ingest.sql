-- Everything that has been applied, in the order in which it was. The unique key is what stops a second
-- application: Semel forwards an event again whenever it cannot know that the first copy was accepted.
CREATE TABLE events (
    seq         INTEGER PRIMARY KEY,
    org         TEXT NOT NULL,
    environment TEXT NOT NULL,
    source      TEXT NOT NULL,
    format      TEXT NOT NULL,
    id          TEXT NOT NULL,
    payload     TEXT NOT NULL,
    -- Arrivals without a Semel-Attempt above 1. For JSON events, Semel promises at most one in 30 days.
    first_attempts INTEGER NOT NULL,
    UNIQUE (org, environment, source, format, id)
);
CREATE INDEX events_in_order ON events (org, environment, seq);

CREATE TABLE visits (
    org         TEXT NOT NULL,
    environment TEXT NOT NULL,
    id          TEXT NOT NULL,
    state       TEXT NOT NULL,
    PRIMARY KEY (org, environment, id)
) WITHOUT ROWID;

-- Apps, their credentials, webhooks, notes, rosters and allowlists: documents that differ only in kind.
CREATE TABLE resources (
    id          TEXT PRIMARY KEY,
    kind        TEXT NOT NULL,
    org         TEXT NOT NULL,
    environment TEXT NOT NULL,
    app         TEXT NOT NULL, -- the app that it is part of, or ''
    document    TEXT NOT NULL,
    secret_hash BLOB
);
CREATE INDEX resources_by_owner ON resources (org, environment, kind, app, id);
