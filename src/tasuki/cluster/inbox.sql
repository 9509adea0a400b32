-- The first worker runs this. A cluster that began in format 1 already has the table, its index and its trigger.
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
ALTER TABLE tasuki_inbox ADD worker bigint, ADD attempts integer NOT NULL DEFAULT 0;
CREATE INDEX IF NOT EXISTS tasuki_inbox_by_thread ON tasuki_inbox (thread);

-- However a thread is deleted, the messages that wait for it go too.
CREATE OR REPLACE FUNCTION tasuki_empty_inbox() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    DELETE FROM tasuki_inbox WHERE thread = OLD.key;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER tasuki_empty_inbox AFTER DELETE ON tasuki_threads
    FOR EACH ROW EXECUTE FUNCTION tasuki_empty_inbox();

-- Stores a job and queues its id, unless a limit is reached. Returns the load before it, and its thread's length.
CREATE FUNCTION tasuki_accept(
    queue text, job_id text, thread_key bytea, request_key bytea, owner_key bytea, content bytea,
    most integer, most_owned integer, OUT total integer, OUT owned integer, OUT thread_length integer
) LANGUAGE plpgsql AS $$
DECLARE
    place bigint;
BEGIN
    SELECT count(*), count(*) FILTER (WHERE owner = owner_key) INTO total, owned
    FROM tasuki_inbox WHERE ended IS NULL AND id <> job_id;
    thread_length := coalesce((SELECT length FROM tasuki_threads WHERE key = thread_key), 0);
    IF total >= most OR owned >= most_owned THEN
        RETURN;
    END IF;
    INSERT INTO tasuki_inbox (id, thread, request, owner, job)
    VALUES (job_id, thread_key, request_key, owner_key, content)
    ON CONFLICT DO NOTHING RETURNING number INTO place;
    IF FOUND THEN
        -- DBOS's API for SQL clients. It orders a partition by the millisecond and then by id, so the id starts
        -- with our number.
        PERFORM tasuki_dbos.enqueue_workflow(
            'turn', queue, ARRAY[to_json(job_id)],
            workflow_id => lpad(place::text, 19, '0') || job_id, queue_partition_key => encode(thread_key, 'hex')
        );
    END IF;
END $$;

-- Gives a job to a worker, unless a live one has it. Returns its row, which is all NULL if the job has ended.
CREATE FUNCTION tasuki_assign(job_id text, worker_id bigint) RETURNS tasuki_inbox
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    assigned tasuki_inbox;
BEGIN
    UPDATE tasuki_inbox SET worker = worker_id, attempts = attempts + 1
    WHERE id = job_id AND ended IS NULL AND (worker IS NULL OR (worker <> worker_id AND NOT tasuki_is_alive(worker)));
    SELECT * INTO assigned FROM tasuki_inbox WHERE id = job_id AND ended IS NULL;
    RETURN assigned;
END $$;

-- With `discard`, the row stays as a reminder to delete its thread once a server has read it.
CREATE FUNCTION tasuki_end(job_id text, discard boolean) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF discard THEN
        UPDATE tasuki_inbox SET ended = now() WHERE id = job_id;
    ELSE
        DELETE FROM tasuki_inbox WHERE id = job_id;
    END IF;
    RETURN FOUND;
END $$;
