CREATE TABLE budgets (
    id TEXT PRIMARY KEY,
    since DOUBLE PRECISION NOT NULL,
    calls BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    most_tokens BIGINT NOT NULL,
    most_cost DOUBLE PRECISION NOT NULL
) WITHOUT ROWID;

CREATE TABLE reservations (
    budget_id TEXT NOT NULL,
    call_id TEXT NOT NULL,
    guard_id TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    tokens BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (budget_id, call_id)
) WITHOUT ROWID;

CREATE INDEX sessions_stopped ON sessions (stopped) WHERE stopped IS NOT NULL;
