-- What bestbefore keeps in its schema. Names in braces are filled in by postgres.py.

CREATE TABLE {schema}.format (number integer NOT NULL);
INSERT INTO {schema}.format VALUES ({format});

-- A key's value is `head || tail`. An unchanged answer gets a new head, and its large tail is not
-- written again. Versions that expire have a row here too, which says when.
CREATE TABLE {schema}.keys (
    key text COLLATE "C" PRIMARY KEY,
    expires_at timestamptz NOT NULL,
    head bytea NOT NULL DEFAULT '',
    tail bytea NOT NULL
) WITH (fillfactor = 70);

CREATE TABLE {schema}.entries (
    key text COLLATE "C",
    position bigint,
    value bytea NOT NULL,
    PRIMARY KEY (key, position)
);

CREATE TABLE {schema}.packed_versions (
    key text COLLATE "C",
    number bigint,
    facts bytea NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (key, number)
);

-- Uncompressed, a value's end can be read without the rest. A version is compressed already.
ALTER TABLE {schema}.keys ALTER tail SET STORAGE EXTERNAL;
ALTER TABLE {schema}.packed_versions ALTER content SET STORAGE EXTERNAL;

CREATE VIEW {schema}.live_keys AS
SELECT *, octet_length(head) + octet_length(tail) AS size
FROM {schema}.keys WHERE expires_at > statement_timestamp();

CREATE VIEW {schema}.live_versions AS
SELECT * FROM {schema}.packed_versions AS own WHERE NOT EXISTS (
    SELECT FROM {schema}.keys WHERE key = own.key AND expires_at <= statement_timestamp()
);

-- For people. PostgreSQL's JSON has no room for a NUL, which a source's text may hold.
CREATE VIEW {schema}.versions AS
SELECT regexp_replace(key, '^bestbefore:versions:(seed:)?', '') AS seed,
    number AS version,
    to_timestamp((fields ->> 'seenAt')::bigint / 1000.0) AS seen_at,
    fields ->> 'state' AS state,
    (fields ->> 'records')::bigint AS records,
    to_timestamp((fields ->> 'newestItemAt')::bigint / 1000.0) AS newest_item_at,
    (fields ->> 'added')::bigint AS added,
    (fields ->> 'removed')::bigint AS removed,
    (fields ->> 'revised')::bigint AS revised,
    coalesce(fields -> 'findings', '[]') AS findings,
    (fields ->> 'size')::bigint AS stored_bytes
FROM {schema}.live_versions,
    CAST(replace(convert_from(facts, 'UTF8'), E'\\u0000', E'\\ufffd') AS jsonb) AS fields;

CREATE VIEW {schema}.runs AS
SELECT regexp_replace(key, '^bestbefore:runs:(seed:|watched:)?', '') AS seed,
    to_timestamp((fields ->> 'at')::bigint / 1000.0) AS started_at,
    coalesce((fields ->> 'durationMs')::bigint, 0) AS duration_ms,
    fields ->> 'outcome' AS outcome,
    fields ->> 'error' AS error,
    (fields ->> 'records')::bigint AS records,
    to_timestamp((fields ->> 'newestItemAt')::bigint / 1000.0) AS newest_item_at,
    (fields ->> 'version')::bigint AS version
FROM {schema}.entries,
    CAST(replace(convert_from(value, 'UTF8'), E'\\u0000', E'\\ufffd') AS jsonb) AS fields
WHERE key LIKE 'bestbefore:runs:%';

-- When so many milliseconds from now end. 0 stands for never.
CREATE FUNCTION {schema}.after(ms bigint) RETURNS timestamptz LANGUAGE sql AS $$
    SELECT CASE ms WHEN 0 THEN 'infinity' ELSE clock_timestamp() + ms * interval '1 ms' END
$$;

-- A key's value; or, if it is larger than `most`, its size and its two ends.
CREATE FUNCTION {schema}.peek(wanted text, most integer, OUT bytes integer, OUT first bytea,
    OUT last bytea) LANGUAGE sql STABLE AS $$
    SELECT size,
        CASE WHEN size <= most THEN head || tail
            ELSE substr(head || substr(tail, 1, {edge}), 1, {edge}) END,
        CASE WHEN size <= most THEN NULL
            WHEN octet_length(tail) < {edge} THEN substr(head || tail, size - {edge} + 1)
            ELSE substr(tail, octet_length(tail) - {edge} + 1) END
    FROM {schema}.live_keys WHERE key = wanted
$$;

-- The next two are one statement each, so no lock waits for a client that has gone quiet.

-- Gives a row for the lease and one for each of `wanted`; or none, if another holds the lease.
CREATE FUNCTION {schema}.acquire(lease text, holder bytea, ms bigint, wanted json)
RETURNS TABLE (bytes integer, first bytea, last bytea) LANGUAGE plpgsql STRICT AS $$
BEGIN
    INSERT INTO {schema}.keys AS held VALUES (lease, {schema}.after(ms), '', holder)
    ON CONFLICT (key) DO UPDATE SET expires_at = excluded.expires_at, tail = holder
    WHERE held.tail = holder OR held.expires_at <= clock_timestamp()
        OR held.expires_at > {schema}.after({wrong_clock_ms}) AND lease LIKE {any_lock};
    IF FOUND THEN
        RETURN NEXT;
        RETURN QUERY SELECT seen.*
        FROM ROWS FROM (json_to_recordset(wanted) AS (key text, most integer))
            WITH ORDINALITY AS one (key, most, place),
            {schema}.peek(one.key, one.most) AS seen
        ORDER BY one.place;
    END IF;
END $$;

-- Applies the steps if the lease is the holder's, and says whether it is. Their values stand one
-- after another in `data`.
CREATE FUNCTION {schema}.write(lease text, holder bytea, steps json, data bytea)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    step record;
    given bytea;
    last_position bigint;
    ends timestamptz;
BEGIN
    PERFORM FROM {schema}.keys
    WHERE key = lease AND tail = holder AND expires_at > clock_timestamp() FOR UPDATE;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    FOR step IN SELECT * FROM json_to_recordset(steps)
        AS (verb text, key text, other text, number bigint, start integer, size integer)
    LOOP
        given := substr(data, step.start, step.size);
        IF step.verb IN ('put_version', 'expire_with') THEN  -- what has expired must not return
            DELETE FROM {schema}.keys WHERE key = step.key AND expires_at <= clock_timestamp();
            IF FOUND THEN
                DELETE FROM {schema}.packed_versions WHERE key = step.key;
            END IF;
        END IF;
        CASE step.verb
        WHEN 'put' THEN
            INSERT INTO {schema}.keys VALUES (step.key, {schema}.after(step.number), '', given)
            ON CONFLICT (key) DO UPDATE
            SET expires_at = excluded.expires_at, head = '', tail = excluded.tail;
        WHEN 'keep' THEN
            UPDATE {schema}.keys SET expires_at = {schema}.after(step.number)
            WHERE key = step.key
                AND expires_at > clock_timestamp() AND expires_at < {schema}.after(step.number);
        WHEN 'drop' THEN
            DELETE FROM {schema}.keys WHERE key = step.key;
            DELETE FROM {schema}.entries WHERE key = step.key;
            DELETE FROM {schema}.packed_versions WHERE key = step.key;
        WHEN 'move' THEN
            IF EXISTS (SELECT FROM {schema}.keys WHERE key = step.key)
                OR EXISTS (SELECT FROM {schema}.entries WHERE key = step.key)
                OR EXISTS (SELECT FROM {schema}.packed_versions WHERE key = step.key)
            THEN
                DELETE FROM {schema}.keys WHERE key = step.other;
                DELETE FROM {schema}.entries WHERE key = step.other;
                DELETE FROM {schema}.packed_versions WHERE key = step.other;
                UPDATE {schema}.keys SET key = step.other WHERE key = step.key;
                UPDATE {schema}.entries SET key = step.other WHERE key = step.key;
                UPDATE {schema}.packed_versions SET key = step.other WHERE key = step.key;
            END IF;
        WHEN 'splice' THEN
            UPDATE {schema}.keys SET head = given, tail = CASE octet_length(tail)
                WHEN step.number THEN tail
                ELSE substr(head || tail,
                    (octet_length(head) + octet_length(tail) - step.number + 1)::integer) END
            WHERE key = step.key;
        WHEN 'append' THEN
            SELECT coalesce(max(position), 0) + 1 INTO last_position
            FROM {schema}.entries WHERE key = step.key;
            INSERT INTO {schema}.entries VALUES (step.key, last_position, given);
            DELETE FROM {schema}.entries
            WHERE key = step.key AND position <= last_position - step.number;
        WHEN 'put_facts' THEN
            UPDATE {schema}.packed_versions SET facts = convert_to(step.other, 'UTF8')
            WHERE key = step.key AND number = step.number;
        WHEN 'put_version' THEN
            INSERT INTO {schema}.packed_versions
            VALUES (step.key, step.number, convert_to(step.other, 'UTF8'), given)
            ON CONFLICT (key, number) DO UPDATE SET facts = excluded.facts, content = given;
        WHEN 'drop_version' THEN
            DELETE FROM {schema}.packed_versions WHERE key = step.key AND number = step.number;
        WHEN 'expire_with' THEN
            SELECT expires_at INTO ends FROM {schema}.keys WHERE key = step.other;
            IF ends = 'infinity' THEN
                DELETE FROM {schema}.keys WHERE key = step.key;
            ELSIF FOUND THEN
                INSERT INTO {schema}.keys VALUES (step.key, ends, '', '')
                ON CONFLICT (key) DO UPDATE SET expires_at = ends;
            END IF;
        END CASE;
    END LOOP;
    RETURN true;
END $$;
