"""Defines the database's tables. Format N is made by the first N migrations: add one, and never change one."""

CHANNEL = "checkerd"
_NODE_PARTS = ("procedures", "series", "schedules", "pauses", "facts", "outbox", "alerts")
_ENTRIES = 'CREATE TABLE {} (key TEXT COLLATE "C" PRIMARY KEY, whole_key BYTEA NOT NULL, data BYTEA NOT NULL);'

MIGRATIONS = (
    "".join(map(_ENTRIES.format, ("procedures", "series", "schedules", "pauses", "facts", "outbox", "alerts")))
    + "".join(map(_ENTRIES.format, ("checkpoints", "progress", "waits", "outputs", "shared", "standings")))
    + """
    CREATE TABLE cluster (zone TEXT NOT NULL, lease_holder TEXT, lease_until TIMESTAMPTZ NOT NULL DEFAULT now());
    CREATE TABLE nodes (
        uuid TEXT PRIMARY KEY, number INTEGER NOT NULL UNIQUE CHECK (number < 1000), name TEXT NOT NULL,
        seat TEXT NOT NULL, version TEXT NOT NULL, vip TEXT,
        term BIGINT NOT NULL DEFAULT 0, batch BIGINT NOT NULL DEFAULT 0,
        seen_at TIMESTAMPTZ NOT NULL DEFAULT now(), silent_at TIMESTAMPTZ NOT NULL DEFAULT now(),
        is_stopped BOOLEAN NOT NULL DEFAULT true, holds_vip BOOLEAN NOT NULL DEFAULT false,
        faults TEXT[] NOT NULL DEFAULT '{}'
    );
    CREATE UNIQUE INDEX nodes_by_name ON nodes (lower(name));
    CREATE TABLE tasks (
        seq BIGINT PRIMARY KEY, uuid TEXT COLLATE "C" NOT NULL UNIQUE, name TEXT COLLATE "C" NOT NULL,
        status TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, data BYTEA NOT NULL,
        owner TEXT DEFAULT current_setting('checkerd.node'), destination TEXT, is_watched BOOLEAN NOT NULL DEFAULT false
    );
    CREATE INDEX tasks_by_name ON tasks (name, seq);
    CREATE INDEX tasks_by_owner ON tasks (owner, name, seq);
    CREATE INDEX tasks_by_status ON tasks (status, seq);
    CREATE INDEX tasks_in_queue ON tasks (destination, seq) WHERE destination IS NOT NULL;
    CREATE TABLE ticks (schedule TEXT PRIMARY KEY, spent BYTEA NOT NULL);
    CREATE TABLE locks (
        task TEXT COLLATE "C" PRIMARY KEY, lock BIGINT NOT NULL, place BIGINT GENERATED ALWAYS AS IDENTITY
    );
    CREATE INDEX locks_in_line ON locks (lock, place);
    CREATE TABLE requests (
        id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, task TEXT COLLATE "C" NOT NULL, data BYTEA NOT NULL
    );
    CREATE INDEX requests_by_task ON requests (task);

    -- A node commits one batch at a time, so its rows appear in the order of `change`, and a reader can resume.
    CREATE SEQUENCE changes;
    ALTER TABLE standings ADD node TEXT NOT NULL DEFAULT current_setting('checkerd.node'),
        ADD change BIGINT NOT NULL DEFAULT nextval('changes');
    CREATE INDEX standings_by_change ON standings (node, change);
    CREATE FUNCTION number_change() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        NEW.change = nextval('changes');
        RETURN NEW;
    END $$;
    CREATE TRIGGER number_change BEFORE UPDATE ON standings FOR EACH ROW EXECUTE FUNCTION number_change();

    -- Lets a node write only in its present term, and never an older batch after a newer.
    CREATE FUNCTION begin_batch(BIGINT, BIGINT) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        UPDATE nodes SET batch = $2 WHERE uuid = current_setting('checkerd.node') AND term = $1 AND batch <= $2;
        IF NOT FOUND THEN RAISE 'this node has to learn first which of its tasks were given up'; END IF;
    END $$;

    -- Two nodes were asked for one task id at once. The loser ends its run, and then its row is dropped.
    CREATE FUNCTION drop_double() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF EXISTS (SELECT FROM tasks WHERE uuid = NEW.uuid AND seq <> NEW.seq) THEN RETURN NULL; END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER drop_double BEFORE INSERT ON tasks FOR EACH ROW
        WHEN (NEW.status NOT IN ('PENDING', 'RUNNING')) EXECUTE FUNCTION drop_double();

    CREATE FUNCTION announce_end() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        DELETE FROM locks WHERE task = NEW.uuid;
        DELETE FROM requests WHERE task = NEW.uuid;
        PERFORM pg_notify('checkerd', 'ended ' || NEW.uuid);
        RETURN NULL;
    END $$;
    CREATE TRIGGER announce_end AFTER UPDATE OF status ON tasks FOR EACH ROW
        WHEN (NEW.is_watched AND NEW.status NOT IN ('PENDING', 'RUNNING')) EXECUTE FUNCTION announce_end();

    CREATE FUNCTION announce_post() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_notify('checkerd', 'mail ' || NEW.destination);
        RETURN NULL;
    END $$;
    CREATE TRIGGER announce_post AFTER INSERT OR UPDATE OF owner ON tasks FOR EACH ROW
        WHEN (NEW.owner IS NULL) EXECUTE FUNCTION announce_post();

    CREATE FUNCTION announce_shared() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_notify('checkerd', 'shared ' || NEW.key);
        RETURN NULL;
    END $$;
    CREATE TRIGGER announce_shared AFTER INSERT OR UPDATE ON shared FOR EACH ROW EXECUTE FUNCTION announce_shared();
    """,
    """
    DROP FUNCTION begin_batch, drop_double, announce_end, announce_post, announce_shared, number_change CASCADE;

    -- What each node kept here in format 1, until it has fetched that into its own store.
    CREATE TABLE unfetched AS
        SELECT owner AS node, 'checkpoints' AS part, whole_key AS key, checkpoints.data
        FROM checkpoints JOIN tasks ON seq = split_part(key, '/', 1)::bigint
    """
    + "".join(f" UNION ALL SELECT split_part(key, '/', 1), '{t}', whole_key, data FROM {t}" for t in _NODE_PARTS)
    + f"; DROP TABLE checkpoints, progress, waits, {', '.join(_NODE_PARTS)};"
    + """
    CREATE INDEX unfetched_by_node ON unfetched (node);

    ALTER TABLE nodes RENAME seat TO incarnation;
    ALTER TABLE nodes DROP number, DROP term, DROP batch, ADD store TEXT, ADD key_check BYTEA,
        ADD connection BIGINT NOT NULL DEFAULT 0;
    UPDATE nodes SET is_stopped = true;

    -- A row with a destination is in the queue. Any other is a copy of its owner's task; an empty owner is nobody.
    -- `error` and `ended` are set where another node ended it, and `size` where its owner did.
    ALTER TABLE tasks RENAME TO history;
    DROP INDEX tasks_by_owner;
    ALTER TABLE history DROP CONSTRAINT tasks_pkey, DROP CONSTRAINT tasks_uuid_key, ADD PRIMARY KEY (uuid),
        DROP is_watched, ALTER owner DROP DEFAULT, ALTER seq TYPE BIGINT USING seq / 1000,
        ADD size INTEGER, ADD progress BYTEA NOT NULL DEFAULT '', ADD waits BYTEA NOT NULL DEFAULT '',
        ADD needs_cluster BOOLEAN NOT NULL DEFAULT true, ADD retried_as TEXT, ADD retried_by TEXT,
        ADD error TEXT, ADD ended DOUBLE PRECISION;
    CREATE INDEX history_by_seq ON history (seq);
    CREATE INDEX history_by_owner ON history (owner, seq);

    ALTER TABLE outputs DROP whole_key;
    ALTER TABLE outputs RENAME key TO task;
    DELETE FROM outputs WHERE NOT EXISTS (SELECT FROM history WHERE uuid = task);
    DELETE FROM locks WHERE NOT EXISTS (SELECT FROM history WHERE uuid = task);
    DELETE FROM requests WHERE NOT EXISTS (SELECT FROM history WHERE uuid = task);
    ALTER TABLE outputs ADD FOREIGN KEY (task) REFERENCES history ON DELETE CASCADE;
    ALTER TABLE locks ADD FOREIGN KEY (task) REFERENCES history ON DELETE CASCADE;
    ALTER TABLE requests ADD FOREIGN KEY (task) REFERENCES history ON DELETE CASCADE;
    CREATE TABLE retry_states (
        task TEXT COLLATE "C" REFERENCES history ON DELETE CASCADE, digest BYTEA, data BYTEA NOT NULL,
        PRIMARY KEY (task, digest)
    );
    CREATE TABLE sendings (id TEXT PRIMARY KEY, task TEXT NOT NULL);
    ALTER TABLE ticks ADD spender TEXT;

    -- Keys are the user's text in part, so they may be too long for an index.
    ALTER TABLE shared DROP key, ADD version BIGINT NOT NULL DEFAULT 1;
    ALTER TABLE shared RENAME whole_key TO key;
    CREATE UNIQUE INDEX shared_by_key ON shared (sha256(key));
    CREATE INDEX shared_by_version ON shared (version);
    ALTER TABLE cluster ADD shared_version BIGINT NOT NULL DEFAULT 1;
    ALTER TABLE standings RENAME TO job_statuses;
    ALTER TABLE job_statuses DROP key, ALTER node DROP DEFAULT;
    ALTER TABLE job_statuses RENAME whole_key TO key;
    CREATE UNIQUE INDEX job_statuses_by_key ON job_statuses (node, sha256(key));

    -- Lets a node's transactions in one at a time, and none from an older connection after one from a newer.
    CREATE FUNCTION fence(TEXT, BIGINT) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_advisory_xact_lock(hashtext('checkerd'), hashtext($1));
        UPDATE nodes SET connection = $2 WHERE uuid = $1 AND connection < $2;
        IF EXISTS (SELECT FROM nodes WHERE uuid = $1 AND connection > $2) THEN
            RAISE 'this node has a newer connection';
        END IF;
    END $$;

    CREATE FUNCTION announce_end() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        DELETE FROM locks WHERE task = NEW.uuid;
        IF FOUND OR OLD.needs_cluster THEN PERFORM pg_notify('checkerd', 'ended ' || NEW.uuid); END IF;
        DELETE FROM retry_states WHERE task = NEW.uuid AND NEW.status = 'SUCCESS';
        RETURN NULL;
    END $$;
    CREATE TRIGGER announce_end AFTER UPDATE OF status ON history FOR EACH ROW
        WHEN (NEW.status <> OLD.status AND NEW.status NOT IN ('PENDING', 'RUNNING')) EXECUTE FUNCTION announce_end();

    CREATE FUNCTION announce_post() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        DELETE FROM locks WHERE task = NEW.uuid;
        PERFORM pg_notify('checkerd', 'mail ' || NEW.destination);
        RETURN NULL;
    END $$;
    CREATE TRIGGER announce_post AFTER INSERT OR UPDATE OF owner ON history FOR EACH ROW
        WHEN (NEW.owner IS NULL) EXECUTE FUNCTION announce_post();

    CREATE FUNCTION announce_request() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_notify('checkerd', 'mail ' || owner) FROM history WHERE uuid = NEW.task;
        RETURN NULL;
    END $$;
    CREATE TRIGGER announce_request AFTER INSERT ON requests FOR EACH ROW EXECUTE FUNCTION announce_request();
    """,
    """
    -- A node's short and full names, in lower case. Unlike its name, one of these may fit other nodes too.
    ALTER TABLE nodes ADD aliases TEXT[] NOT NULL DEFAULT '{}';
    """,
)
