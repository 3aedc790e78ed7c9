import anyio

from checkerd.store.sqlite import SqliteDatabase
from checkerd.store.store import Store
from checkerd.store.vault import Vault


def test_a_collector_that_raises_shows_as_a_fault_and_holds_up_no_commit(tmp_path):
    faults, problems = [], [ValueError("odd")]

    async def scenario():
        store = Store(SqliteDatabase(str(tmp_path)), Vault(str(tmp_path)), faults.append)

        def collect():
            if problems:
                raise problems.pop()

        for key in "ab":
            store.before_commit(collect)
            store.before_commit(lambda key=key: store.put("facts", key, b"1"))
            with anyio.fail_after(30):
                await store.commit()
        return store.read_all("facts")

    assert anyio.run(scenario) == {"a": b"1", "b": b"1"}
    assert "ValueError('odd')" in faults[0] and faults[1:] == [None]
