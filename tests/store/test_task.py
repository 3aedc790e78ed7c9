import pytest

from checkerd.base.stop import Stop
from checkerd.store.database import StoreError
from checkerd.store.history import tasks_in

ROW = '{"seq":1,"uuid":"u","name":"job","status":"ERROR","node":"n","steps_total":1,"created":1,"updated":1,%s}'


@pytest.mark.parametrize(
    "trigger",
    [
        "manual",
        "run",
        "schedule",
        "catchup",
        "systemd",
        "procedure",
        "reschedule",
        "retry",
        "wrap",
        "given on the socket",
    ],
)
def test_every_trigger_that_a_release_has_stored_is_read(trigger):
    (task,) = tasks_in([(ROW % f'"trigger":"{trigger}"',)])
    assert task.record()["trigger"] == trigger


@pytest.mark.parametrize(
    "reason", ["Cancelled", "Unapproved", "Deadlock", "Interrupted", "VipLost", "LoadError", "Refused", "InternalError"]
)
def test_every_reason_for_stopping_that_a_release_has_stored_is_read(reason):
    assert Stop.from_error(f"{reason}: it: why").error == f"{reason}: it: why"


def test_a_row_that_cannot_be_read_is_called_damaged():
    with pytest.raises(StoreError, match="damaged"):
        tasks_in([(ROW % '"trigger":7',)])
