-- The new names stop an older Tasuki that is still connected from claiming, reading or running anything.
ALTER TABLE tasuki_appends RENAME TO tasuki_chunks;
TRUNCATE tasuki_claims;
ALTER TABLE tasuki_claims RENAME session TO lease;
ALTER TABLE tasuki_claims RENAME asked TO interrupted;
ALTER TABLE IF EXISTS tasuki_inbox RENAME withdrawn TO cancelled;
DROP INDEX tasuki_threads_by_update;

ALTER TABLE tasuki_claims ADD signalled boolean NOT NULL DEFAULT false;
ALTER TABLE tasuki_threads ADD wake double precision;
CREATE INDEX tasuki_threads_by_wake ON tasuki_threads (wake) WHERE wake IS NOT NULL;

CREATE TABLE tasuki_listing (
    thread bigint NOT NULL,
    term bigint NOT NULL,
    status text NOT NULL,
    updated double precision NOT NULL,
    PRIMARY KEY (thread, term)
);
CREATE INDEX tasuki_listing_in_order ON tasuki_listing (term, status, updated, thread);

CREATE TABLE tasuki_attachments (digest bytea PRIMARY KEY, data bytea NOT NULL);
CREATE TABLE tasuki_attachment_uses (
    thread bigint NOT NULL REFERENCES tasuki_threads ON DELETE CASCADE,
    digest bytea NOT NULL REFERENCES tasuki_attachments,
    PRIMARY KEY (thread, digest)
);
CREATE INDEX tasuki_attachment_uses_by_digest ON tasuki_attachment_uses (digest);

CREATE TABLE tasuki_log (
    name bytea NOT NULL,
    id bigint GENERATED ALWAYS AS IDENTITY,
    thread bigint REFERENCES tasuki_threads ON DELETE CASCADE,
    data bytea NOT NULL,
    PRIMARY KEY (name, id)
);
CREATE INDEX tasuki_log_by_thread ON tasuki_log (thread) WHERE thread IS NOT NULL;

-- A lease is a process's sign of life. `pid` is the backend of one of its connections, or NULL behind a pooler.
CREATE UNLOGGED TABLE tasuki_leases (id bigint PRIMARY KEY, pid integer, expires timestamptz NOT NULL);

-- Each change is one call to a function. So it is one round trip and one transaction, its plans are cached even
-- behind a pooler, and a client that freezes holds no row lock. `enable_seqscan` is off in them because a plan
-- that was made while a table was small stays cached while it grows.

-- A direct connection holds an advisory lock on its backend's pid. Whoever can share it knows that it has closed.
CREATE FUNCTION tasuki_is_alive(lease_id bigint) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    backend integer;
BEGIN
    SELECT pid INTO backend FROM tasuki_leases WHERE id = lease_id AND expires > clock_timestamp();
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    RETURN backend IS NULL OR backend = pg_backend_pid()
        OR NOT pg_try_advisory_xact_lock_shared(1416850281, backend);
END $$;

CREATE FUNCTION tasuki_start_lease(lease_id bigint, backend integer, seconds float8) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM tasuki_claims WHERE key IN (
        SELECT key FROM tasuki_claims WHERE NOT tasuki_is_alive(lease) FOR UPDATE SKIP LOCKED
    );
    DELETE FROM tasuki_leases WHERE id IN (
        SELECT id FROM tasuki_leases WHERE NOT tasuki_is_alive(id) FOR UPDATE SKIP LOCKED
    );
    INSERT INTO tasuki_leases VALUES (lease_id, backend, clock_timestamp() + make_interval(secs => seconds))
    ON CONFLICT (id) DO UPDATE SET pid = excluded.pid, expires = excluded.expires;
END $$;

CREATE FUNCTION tasuki_renew_lease(lease_id bigint, seconds float8) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF NOT tasuki_is_alive(lease_id) THEN
        RETURN false;
    END IF;
    UPDATE tasuki_leases SET expires = clock_timestamp() + make_interval(secs => seconds) WHERE id = lease_id;
    RETURN FOUND;
END $$;

-- Returns the thread's info, which is empty for a new thread, or NULL if another process holds it.
CREATE FUNCTION tasuki_take(thread_key bytea, lease_id bigint, claim_token bigint) RETURNS bytea
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    UPDATE tasuki_claims SET lease = lease_id, token = claim_token, interrupted = false, signalled = false
    WHERE key = thread_key AND (token = claim_token OR NOT tasuki_is_alive(lease));
    IF NOT FOUND THEN
        INSERT INTO tasuki_claims VALUES (thread_key, lease_id, claim_token) ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            RETURN NULL;
        END IF;
    END IF;
    RETURN coalesce((SELECT info FROM tasuki_threads WHERE key = thread_key), '');
END $$;

CREATE FUNCTION tasuki_free(thread_key bytea, claim_token bigint) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    DELETE FROM tasuki_claims WHERE key = thread_key AND token = claim_token;
    RETURN FOUND;
END $$;

-- Every write starts here. It locks the claim, so that a takeover comes wholly before the write or after it.
CREATE FUNCTION tasuki_holds(thread_key bytea, claim_token bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    lease_id bigint;
BEGIN
    SELECT lease INTO lease_id FROM tasuki_claims WHERE key = thread_key AND token = claim_token FOR SHARE;
    RETURN FOUND AND tasuki_is_alive(lease_id);
END $$;

-- Bytes are in base64, because this arrives as JSON. Attachments are in order of digest, which is the order of locking.
CREATE TYPE tasuki_write AS (
    key text,
    token bigint,
    name text,
    previous integer,
    length integer,
    status text,
    updated float8,
    wake float8,
    info text,
    terms bigint[],
    lasts integer[],
    chunks text[],
    digests text[],
    attachments text[]
);

CREATE FUNCTION tasuki_append(change tasuki_write) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    thread_key bytea := decode(change.key, 'base64');
    thread_id bigint;
    old_length integer;
    old_status text;
BEGIN
    IF NOT tasuki_holds(thread_key, change.token) THEN
        RETURN false;
    END IF;
    SELECT id, length, status INTO thread_id, old_length, old_status FROM tasuki_threads WHERE key = thread_key;
    IF coalesce(old_length, 0) <> change.previous THEN
        RETURN false;
    END IF;

    IF thread_id IS NULL THEN
        INSERT INTO tasuki_threads (key, length, status, updated, wake, name, info) VALUES (
            thread_key, change.length, change.status, change.updated, change.wake,
            decode(change.name, 'base64'), decode(change.info, 'base64')
        ) RETURNING id INTO thread_id;
    ELSE
        UPDATE tasuki_threads
        SET length = change.length, status = change.status, updated = change.updated, wake = change.wake,
            info = decode(change.info, 'base64')
        WHERE id = thread_id;
    END IF;

    IF change.terms IS NOT NULL THEN
        DELETE FROM tasuki_listing WHERE thread = thread_id;
        INSERT INTO tasuki_listing SELECT thread_id, unnest(change.terms), change.status, change.updated;
    ELSIF old_status <> 'running' OR change.status <> 'running' THEN
        UPDATE tasuki_listing SET status = change.status, updated = change.updated WHERE thread = thread_id;
    END IF;

    FOR n IN 1 .. cardinality(change.chunks) LOOP
        INSERT INTO tasuki_chunks VALUES (thread_id, change.lasts[n], decode(change.chunks[n], 'base64'));
    END LOOP;

    FOR n IN 1 .. cardinality(change.digests) LOOP
        -- The update changes nothing, but locks a row that exists, so that no deletion removes it meanwhile.
        INSERT INTO tasuki_attachments
        VALUES (decode(change.digests[n], 'base64'), decode(change.attachments[n], 'base64'))
        ON CONFLICT (digest) DO UPDATE SET digest = excluded.digest WHERE false;
        INSERT INTO tasuki_attachment_uses VALUES (thread_id, decode(change.digests[n], 'base64'))
        ON CONFLICT DO NOTHING;
    END LOOP;
    RETURN true;
END $$;

CREATE FUNCTION tasuki_delete(thread_key bytea, claim_token bigint) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    thread_id bigint;
    digests bytea[];
BEGIN
    IF NOT tasuki_holds(thread_key, claim_token) THEN
        RETURN false;
    END IF;
    SELECT id INTO thread_id FROM tasuki_threads WHERE key = thread_key;
    -- With these locked, no other thread gains or loses a use of them until the last statement has looked.
    digests := ARRAY(
        SELECT digest FROM tasuki_attachments
        WHERE digest IN (SELECT digest FROM tasuki_attachment_uses WHERE thread = thread_id)
        ORDER BY digest FOR UPDATE
    );
    DELETE FROM tasuki_listing WHERE thread = thread_id;
    DELETE FROM tasuki_threads WHERE id = thread_id;
    DELETE FROM tasuki_attachments AS attachment WHERE digest = ANY (digests)
        AND NOT EXISTS (SELECT FROM tasuki_attachment_uses WHERE digest = attachment.digest);
    RETURN true;
END $$;

-- Returns each entry's id, or NULL for one whose thread does not exist.
CREATE FUNCTION tasuki_append_log(log_name bytea, keys bytea[], entries bytea[]) RETURNS SETOF bigint
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    thread_id bigint;
    entry_id bigint;
BEGIN
    -- Writers to one log take turns until they commit, so ids become visible in order.
    PERFORM pg_advisory_xact_lock(1416850284, hashtext(encode(log_name, 'hex')));
    FOR n IN 1 .. cardinality(entries) LOOP
        entry_id := NULL;
        SELECT id INTO thread_id FROM tasuki_threads WHERE key = keys[n] FOR KEY SHARE;
        IF FOUND OR keys[n] IS NULL THEN
            INSERT INTO tasuki_log (name, thread, data) VALUES (log_name, thread_id, entries[n])
            RETURNING id INTO entry_id;
        END IF;
        RETURN NEXT entry_id;
    END LOOP;
END $$;

UPDATE tasuki_format SET version = 2;
