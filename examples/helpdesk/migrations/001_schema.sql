-- AUTOINCREMENT, because an id that came back after a delete would name someone else's mail.
CREATE TABLE conversations (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    workspace TEXT NOT NULL,
    customer  TEXT NOT NULL,
    subject   TEXT NOT NULL,
    thread    TEXT NOT NULL -- random; makes the Message-IDs of its mail unique
) STRICT;

-- A queued message is also the delivery worker's job, so one commit makes both.
CREATE TABLE messages (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL,
    text         TEXT NOT NULL,
    created      INTEGER NOT NULL, -- milliseconds since 1970
    state        TEXT NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'sending', 'sent', 'failed', 'uncertain')),
    note         TEXT NOT NULL DEFAULT '',
    tries        INTEGER NOT NULL DEFAULT 0,
    due          INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX messages_by_conversation ON messages (conversation);
CREATE INDEX messages_waiting ON messages (due) WHERE state = 'queued';

-- The row outlives its message. That is how a lookup tells "deleted since" from "never made".
CREATE TABLE operations (
    id        TEXT PRIMARY KEY, -- Semel-Operation
    workspace TEXT NOT NULL,
    message   INTEGER
) STRICT;

CREATE TABLE drafts (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL,
    operation    TEXT UNIQUE, -- Semel-Operation; NULL for a request without a key
    text         TEXT NOT NULL,
    model        TEXT NOT NULL,
    cents        INTEGER NOT NULL
) STRICT;
CREATE INDEX drafts_by_conversation ON drafts (conversation);

CREATE VIRTUAL TABLE search USING fts5 (subject, text, tokenize = 'porter unicode61');
CREATE TRIGGER index_message AFTER INSERT ON messages BEGIN
    INSERT INTO search (rowid, subject, text) SELECT new.id, subject, new.text FROM conversations WHERE id = new.conversation;
END;

-- A trigger, because SQLite follows foreign keys only on connections that ask it to.
CREATE TRIGGER delete_conversation AFTER DELETE ON conversations BEGIN
    DELETE FROM search WHERE rowid IN (SELECT id FROM messages WHERE conversation = old.id);
    DELETE FROM messages WHERE conversation = old.id;
    DELETE FROM drafts WHERE conversation = old.id;
END;
