-- The first worker runs this. A cluster that began in format 1 already has the table, an index and the trigger.
CREATE TABLE IF NOT EXISTS tasuki_inbox (
    id text PRIMARY KEY,
    number bigint GENERATED ALWAYS AS IDENTITY,
    thread bytea NOT NULL,
    request bytea NOT NULL,
    owner bytea,
    job bytea NOT NULL,
    cancelled boolean NOT NULL DEFAULT false,
    ended timestamptz
);
-- `worker` is the id of a lease. A turn that `steers` is `offered` once the run under way can read its message.
ALTER TABLE tasuki_inbox
    ADD worker bigint,
    ADD attempts integer NOT NULL DEFAULT 0,
    ADD steers boolean NOT NULL DEFAULT false,
    ADD offered boolean NOT NULL DEFAULT false;
DROP INDEX IF EXISTS tasuki_inbox_by_thread;
CREATE INDEX tasuki_inbox_by_thread ON tasuki_inbox (thread, number);
CREATE INDEX tasuki_inbox_in_order ON tasuki_inbox (number) WHERE ended IS NULL;

-- However a thread is deleted, the messages that wait for it go too.
CREATE OR REPLACE FUNCTION tasuki_empty_inbox() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM tasuki_inbox WHERE thread = OLD.key;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER tasuki_empty_inbox AFTER DELETE ON tasuki_threads
    FOR EACH ROW EXECUTE FUNCTION tasuki_empty_inbox();

-- The table is mostly dead rows, and its statistics are always stale. So the functions below keep to plain index
-- scans, which learn to skip those rows.

-- Stores a turn, unless a limit is reached. Returns the load before it, and its thread's length.
CREATE FUNCTION tasuki_accept(
    turn_id text, thread_key bytea, request_key bytea, owner_key bytea, content bytea, is_steering boolean,
    most integer, most_owned integer, OUT total integer, OUT owned integer, OUT thread_length integer
) LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    -- A thread's turns must become visible in the order of their numbers.
    PERFORM pg_advisory_xact_lock(('x' || encode(thread_key, 'hex'))::bit(64)::bigint);
    SELECT count(*), count(*) FILTER (WHERE owner = owner_key) INTO total, owned
    FROM tasuki_inbox WHERE ended IS NULL AND id <> turn_id;
    thread_length := coalesce((SELECT length FROM tasuki_threads WHERE key = thread_key), 0);
    IF total < most AND owned < most_owned THEN
        INSERT INTO tasuki_inbox (id, thread, request, owner, job, steers)
        VALUES (turn_id, thread_key, request_key, owner_key, content, is_steering) ON CONFLICT DO NOTHING;
        NOTIFY tasuki_inbox;
    END IF;
END $$;

-- Returns the turn just ahead of this one in its thread, if there is one. The comparisons fit only the right index.
CREATE FUNCTION tasuki_ahead_of(turn tasuki_inbox) RETURNS SETOF tasuki_inbox LANGUAGE sql STABLE AS $$
    SELECT * FROM tasuki_inbox
    WHERE thread >= turn.thread AND (thread, number) < (turn.thread, turn.number) AND ended IS NULL
    ORDER BY thread DESC, number DESC LIMIT 1
$$;

CREATE FUNCTION tasuki_is_first(turn tasuki_inbox) RETURNS boolean
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    RETURN NOT EXISTS (SELECT FROM tasuki_ahead_of(turn));
END $$;

-- Gives a worker the oldest turns that can start: the first of each thread, and a steering message once the one
-- ahead of it is with the run. A turn that the worker has but is not `running` was in an answer that got lost.
CREATE FUNCTION tasuki_dequeue(worker_id bigint, most integer, running text[]) RETURNS SETOF tasuki_inbox
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    chosen text[];
BEGIN
    IF NOT tasuki_is_alive(worker_id) THEN
        RETURN;
    END IF;
    chosen := ARRAY(
        SELECT id FROM tasuki_inbox AS turn
        WHERE ended IS NULL AND (worker IS NULL OR worker = worker_id) AND id NOT IN (SELECT unnest(running))
            AND NOT EXISTS (
                SELECT FROM tasuki_ahead_of(turn) AS ahead
                WHERE NOT (turn.steers AND (ahead.offered OR tasuki_is_first(ahead)))
            )
        ORDER BY number LIMIT most FOR UPDATE SKIP LOCKED
    );
    RETURN QUERY UPDATE tasuki_inbox SET worker = worker_id, attempts = attempts + 1
    WHERE id = ANY (chosen) RETURNING *;
END $$;

-- Takes back the turns of workers that are gone, and returns how many.
CREATE FUNCTION tasuki_requeue() RETURNS integer
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
    lost bigint[];
    requeued integer;
BEGIN
    lost := ARRAY(
        SELECT worker FROM (SELECT DISTINCT worker FROM tasuki_inbox WHERE ended IS NULL OFFSET 0) AS busy
        WHERE worker IS NOT NULL AND NOT tasuki_is_alive(worker)
    );
    IF cardinality(lost) = 0 THEN
        RETURN 0;
    END IF;
    UPDATE tasuki_inbox SET worker = NULL WHERE id = ANY (ARRAY(
        SELECT id FROM tasuki_inbox WHERE ended IS NULL AND worker = ANY (lost) FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS requeued = ROW_COUNT;
    NOTIFY tasuki_inbox;
    RETURN requeued;
END $$;

-- Returns NULLs unless the turn is still that worker's.
CREATE FUNCTION tasuki_standing(turn_id text, worker_id bigint, OUT is_cancelled boolean, OUT is_first boolean)
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    SELECT cancelled, NOT EXISTS (SELECT FROM tasuki_ahead_of(turn)) INTO is_cancelled, is_first
    FROM (SELECT * FROM tasuki_inbox WHERE id = turn_id OFFSET 0) AS turn
    WHERE worker = worker_id AND ended IS NULL;
END $$;

-- A worker can end only its own turn. With `discard`, the row stays as a reminder to delete its thread once a server
-- has read it.
CREATE FUNCTION tasuki_end(turn_id text, worker_id bigint, discard boolean) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF discard THEN
        UPDATE tasuki_inbox SET ended = now() WHERE id = turn_id AND (worker_id IS NULL OR worker = worker_id);
    ELSE
        DELETE FROM tasuki_inbox WHERE id = turn_id AND (worker_id IS NULL OR worker = worker_id);
    END IF;
    RETURN FOUND;
END $$;
