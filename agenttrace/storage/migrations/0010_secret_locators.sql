CREATE TABLE secret_locators (
    session_id TEXT NOT NULL,
    tag TEXT NOT NULL,
    anchor_hash BIGINT NOT NULL,
    anchor_end BIGINT NOT NULL,
    size BIGINT NOT NULL,
    learned_at DOUBLE PRECISION NOT NULL,
    position BIGINT NOT NULL,
    PRIMARY KEY (session_id, tag)
);
CREATE INDEX secret_locators_by_position ON secret_locators (position);
