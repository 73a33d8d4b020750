CREATE TABLE writers (
    id TEXT PRIMARY KEY,
    written BIGINT NOT NULL
);

CREATE TABLE peers (
    id TEXT PRIMARY KEY,
    mark DOUBLE PRECISION NOT NULL,
    awaits DOUBLE PRECISION NOT NULL
);

CREATE TABLE step_claims (
    session_id TEXT PRIMARY KEY,
    step BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL
);

CREATE VIEW steps AS
SELECT s.session_id, s.trace_id, s.step, s.kind, s.name, s.status, s.started_at,
    s.ended_at - s.started_at AS seconds, s.summary, s.result, c.input_tokens, c.output_tokens, c.cost_usd
FROM spans s LEFT JOIN calls c ON c.id = s.call_id AND s.kind = 'model';

CREATE VIEW messages AS
SELECT c.session_id, c.trace_id, c.step, n.call_id, n.field, n.position, n.role, a.hash, a.size, a.data
FROM calls c JOIN contents n ON n.call_id = c.id JOIN artifacts a ON a.hash = n.artifact;
