CREATE TABLE tasuki_threads (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key bytea NOT NULL UNIQUE,
    length integer NOT NULL,
    status text NOT NULL,
    updated double precision NOT NULL,
    name bytea NOT NULL,
    info bytea NOT NULL
);
CREATE INDEX tasuki_threads_by_update ON tasuki_threads (updated);

CREATE TABLE tasuki_appends (
    thread bigint NOT NULL REFERENCES tasuki_threads ON DELETE CASCADE,
    last integer NOT NULL,
    events bytea NOT NULL,
    PRIMARY KEY (thread, last)
);

CREATE UNLOGGED TABLE tasuki_claims (
    key bytea PRIMARY KEY,
    session bigint NOT NULL,
    token bigint NOT NULL,
    asked boolean NOT NULL DEFAULT false
);

CREATE TABLE tasuki_format AS SELECT 1 AS version;
