CREATE INDEX calls_in_trouble ON calls (started_at) WHERE outcome <> 'ok';
CREATE INDEX traces_in_trouble ON traces (started_at) WHERE state <> 'completed' OR verdict IS NOT NULL;
CREATE INDEX sessions_in_trouble ON sessions (started_at) WHERE command IS NOT NULL AND COALESCE(exit_code, 1) <> 0;
