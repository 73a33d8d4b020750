CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    started_at DOUBLE PRECISION NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL,
    source TEXT NOT NULL,
    name TEXT,
    client_id TEXT,
    origin_id TEXT,
    forked_at BIGINT,
    command TEXT,
    routes TEXT,
    steps BIGINT NOT NULL,
    ended_at DOUBLE PRECISION,
    exit_code BIGINT,
    stopped TEXT,
    kept TEXT NOT NULL
);
CREATE INDEX sessions_by_time ON sessions (started_at);
CREATE INDEX sessions_by_name ON sessions (name) WHERE name IS NOT NULL;
CREATE INDEX sessions_by_client_id ON sessions (client_id) WHERE client_id IS NOT NULL;

CREATE TABLE traces (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL,
    parent_span_id TEXT,
    auxiliary TEXT,
    agent TEXT,
    end_user TEXT,
    title TEXT NOT NULL,
    traceparent TEXT,
    state TEXT NOT NULL,
    verdict TEXT,
    error TEXT
);
CREATE INDEX traces_by_session ON traces (session_id);
CREATE INDEX traces_by_time ON traces (started_at);

CREATE TABLE spans (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    trace_id TEXT NOT NULL,
    parent_id TEXT,
    kind TEXT NOT NULL,
    step BIGINT NOT NULL,
    name TEXT NOT NULL,
    status TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    ended_at DOUBLE PRECISION,
    summary TEXT NOT NULL,
    call_id TEXT,
    agent TEXT,
    decision TEXT,
    reasoning TEXT,
    changes TEXT,
    position BIGINT,
    tool_call_id TEXT,
    result TEXT,
    result_call_id TEXT,
    result_tokens BIGINT,
    timing TEXT
);
CREATE INDEX spans_by_session ON spans (session_id, step);

CREATE TABLE calls (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    trace_id TEXT NOT NULL,
    span_id TEXT NOT NULL,
    step BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    source TEXT NOT NULL,
    upstream TEXT NOT NULL,
    priced_as TEXT NOT NULL,
    method TEXT NOT NULL,
    path TEXT NOT NULL,
    dialect TEXT NOT NULL,
    match_key TEXT NOT NULL,
    previous_id TEXT,
    replayed_from TEXT,
    key_fingerprint TEXT,
    key_alias TEXT,
    end_user TEXT,
    agent TEXT,
    model TEXT,
    stream BIGINT NOT NULL,
    status BIGINT,
    outcome TEXT NOT NULL,
    error TEXT,
    finish_reason TEXT,
    latency_ms DOUBLE PRECISION,
    first_token_ms DOUBLE PRECISION,
    input_tokens BIGINT,
    output_tokens BIGINT,
    cache_read_tokens BIGINT,
    cache_write_tokens BIGINT,
    reasoning_tokens BIGINT,
    usage_source TEXT,
    cost_usd DOUBLE PRECISION,
    cost_source TEXT
);
CREATE INDEX calls_by_trace ON calls (session_id, trace_id, step);
CREATE INDEX calls_by_time ON calls (started_at);

CREATE TABLE payloads (
    call_id TEXT PRIMARY KEY,
    response TEXT,
    data BLOB NOT NULL
);

CREATE TABLE contents (
    call_id TEXT NOT NULL,
    field TEXT NOT NULL,
    position BIGINT NOT NULL,
    role TEXT,
    artifact TEXT NOT NULL,
    PRIMARY KEY (call_id, field, position)
) WITHOUT ROWID;

CREATE TABLE artifacts (
    hash TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    data BLOB NOT NULL
);

CREATE TABLE links (
    key BIGINT NOT NULL,
    outline BIGINT NOT NULL,
    history BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    call_id TEXT NOT NULL,
    PRIMARY KEY (key, outline, history, at, call_id)
) WITHOUT ROWID;

CREATE TABLE new_links (
    key BIGINT NOT NULL,
    outline BIGINT NOT NULL,
    history BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    call_id TEXT NOT NULL,
    PRIMARY KEY (key, outline, history, at, call_id)
) WITHOUT ROWID;

CREATE TABLE events (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    trace_id TEXT,
    span_id TEXT,
    at DOUBLE PRECISION NOT NULL,
    type TEXT NOT NULL,
    kind TEXT NOT NULL,
    message TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX events_by_session ON events (session_id);

CREATE TABLE counters (
    name TEXT PRIMARY KEY,
    value BIGINT NOT NULL
);
