CREATE TABLE audit (
    position BIGINT PRIMARY KEY,
    number BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    action TEXT NOT NULL,
    actor TEXT NOT NULL,
    target TEXT NOT NULL,
    result TEXT NOT NULL,
    tool TEXT,
    session_id TEXT,
    step BIGINT,
    span_id TEXT,
    subject TEXT,
    detail TEXT,
    salt TEXT,
    detail_hash TEXT NOT NULL,
    hash TEXT NOT NULL
);
CREATE INDEX audit_by_number ON audit (number);
CREATE INDEX audit_by_subject ON audit (subject) WHERE subject IS NOT NULL;

CREATE TABLE prunings (
    session_id TEXT PRIMARY KEY,
    kept TEXT NOT NULL,
    through DOUBLE PRECISION NOT NULL,
    swept BIGINT NOT NULL
);
CREATE INDEX prunings_unswept ON prunings (session_id) WHERE swept = 0;

CREATE TABLE loose_artifacts (
    hash TEXT PRIMARY KEY,
    generation BIGINT NOT NULL
);
