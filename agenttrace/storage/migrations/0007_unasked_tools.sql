CREATE INDEX spans_unasked ON spans (started_at) WHERE call_id IS NULL;
