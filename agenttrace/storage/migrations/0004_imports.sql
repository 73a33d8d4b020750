CREATE TABLE imports (
    session_id TEXT PRIMARY KEY,
    digest TEXT NOT NULL,
    key_id TEXT NOT NULL
);
