CREATE TABLE tool_runs (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    span_id TEXT,
    started_at DOUBLE PRECISION NOT NULL,
    nested BIGINT NOT NULL,
    server TEXT NOT NULL,
    method TEXT NOT NULL,
    name TEXT NOT NULL,
    match_key TEXT NOT NULL,
    arguments BLOB NOT NULL,
    answer BLOB NOT NULL,
    recipe TEXT,
    sealed BLOB
);
CREATE INDEX tool_runs_by_session ON tool_runs (session_id);

ALTER TABLE spans ADD COLUMN exception TEXT;
