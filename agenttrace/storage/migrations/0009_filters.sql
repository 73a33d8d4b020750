DROP INDEX calls_by_time;
CREATE INDEX calls_by_time ON calls (started_at, model, end_user, agent, key_fingerprint, key_alias);
CREATE INDEX calls_not_200 ON calls (started_at, status) WHERE status <> 200;

DROP INDEX tool_runs_by_session;
CREATE INDEX tool_runs_by_session ON tool_runs (session_id, span_id);
