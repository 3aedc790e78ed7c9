"""Brings PostgreSQL up to date. Format N is made by the first N migrations: add one, and never change one."""

from checkerd.base.errors import Refused
from checkerd.store.database import Outage, StoreError
from checkerd.store.postgres.connection import Connection

CHANNEL = "checkerd"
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
)


def migrate(connection: Connection, name: str) -> None:
    """Applies the migrations that are missing. It blocks, and several nodes may do it at once."""
    # In any other, one character that it lacks would stop all of a node's writes.
    if (encoding := connection.perform([("SHOW server_encoding", ())])[0][0]) not in ("UTF8", "SQL_ASCII"):
        raise Refused(f"{name} is in {encoding}; make it with: createdb --encoding UTF8 --template template0")
    while (found := _format_of(connection)) < len(MIGRATIONS):
        # Checked again under the lock, since another node may have been first.
        script = f"""
            SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('checkerd'));
            DO $step$ BEGIN
                IF to_regnamespace('checkerd') IS NULL THEN CREATE SCHEMA checkerd; END IF;
                CREATE TABLE IF NOT EXISTS formats (number INTEGER PRIMARY KEY);
                INSERT INTO formats VALUES ({found + 1}) ON CONFLICT DO NOTHING;
                IF FOUND THEN EXECUTE $script$ {MIGRATIONS[found]} $script$; END IF;
            END $step$
        """
        try:
            connection.perform([(script, ())])
        except Outage:
            raise
        except StoreError as error:
            raise StoreError(f"cannot make checkerd's tables: {error}; its user must own the database") from None
    if found > len(MIGRATIONS):
        raise Refused(
            f"{name} has format {found}, and this checkerd reads formats up to {len(MIGRATIONS)}; "
            "install the checkerd that the other nodes have"
        )


def _format_of(connection: Connection) -> int:
    sql = "SELECT 1 FROM pg_tables WHERE (schemaname, tablename) = ('checkerd', 'formats')"
    if not connection.perform([(sql, ())]):
        return 0
    number: int = connection.perform([("SELECT max(number) FROM formats", ())])[0][0]
    return number
