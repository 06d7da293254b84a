-- Rows lie in order of arrival, so that a group of new keys dirties few pages of the table;
-- only the small index on their hashed ids is written at random.
CREATE TABLE records (
    seq     INTEGER PRIMARY KEY,
    id      BLOB NOT NULL UNIQUE,
    version INTEGER NOT NULL,
    opened  INTEGER NOT NULL,
    lease   INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    value   BLOB
);
CREATE INDEX records_open ON records (opened, id) WHERE opened <> 0;
CREATE INDEX records_expiry ON records (expires) WHERE expires <> 0;

CREATE TABLE tallies (
    name    TEXT NOT NULL,
    period  TEXT NOT NULL,
    owner   TEXT NOT NULL,
    total   INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    PRIMARY KEY (name, period, owner)
) WITHOUT ROWID;
CREATE INDEX tallies_expiry ON tallies (expires) WHERE expires <> 0;

CREATE TABLE places (
    name   TEXT NOT NULL,
    owner  TEXT NOT NULL,
    member TEXT NOT NULL,
    PRIMARY KEY (name, owner, member)
) WITHOUT ROWID;
CREATE INDEX places_member ON places (name, member);

-- The size of each set that has members, so that a check need not count them.
CREATE TABLE sets (
    name  TEXT NOT NULL,
    owner TEXT NOT NULL,
    size  INTEGER NOT NULL,
    PRIMARY KEY (name, owner)
) WITHOUT ROWID;

CREATE TRIGGER place_taken AFTER INSERT ON places BEGIN
    INSERT INTO sets VALUES (new.name, new.owner, 1) ON CONFLICT DO UPDATE SET size = size + 1;
END;

CREATE TRIGGER place_freed AFTER DELETE ON places BEGIN
    UPDATE sets SET size = size - 1 WHERE name = old.name AND owner = old.owner;
    DELETE FROM sets WHERE name = old.name AND owner = old.owner AND size = 0;
END;

-- Something to write, for a health check that must find a full disk.
CREATE TABLE pings (total INTEGER NOT NULL);
INSERT INTO pings VALUES (0);
