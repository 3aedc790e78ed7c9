import pytest

from checkerd.base import confirmed_clock

DAY = 86400
START = 1_900_000_000


class Machine:
    """Each reading is by a new process, which knows only the record."""

    boot, uptime, wall, record = "first", 100, START, b""

    def read(self, after=0, step=0):
        self.uptime += after
        self.wall += after + step
        self.clock = confirmed_clock.ConfirmedClock(self.record, lambda record: setattr(self, "record", record))
        return self.clock.now() - START


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(confirmed_clock, "time_since_boot", lambda: machine.uptime)
    monkeypatch.setattr(confirmed_clock, "boot_id", lambda: machine.boot)
    monkeypatch.setattr(confirmed_clock.time, "time", lambda: machine.wall)
    machine.read()
    return machine


def test_jumps_do_not_add_up_to_a_lasting_step(machine):
    for turn in range(3):
        assert machine.read(step=40 * DAY) == 40 * turn
        assert machine.read(after=40) == machine.read(step=-40 * DAY) == 40 * turn + 40


@pytest.mark.parametrize(("step", "wait"), [(3600, 11), (40 * DAY, 50), (9999 * DAY, 600)])
def test_a_step_counts_once_it_has_lasted(machine, step, wait):
    assert machine.read(step=step) == 0
    assert machine.read(after=wait - 1) == wait - 1
    assert machine.read(after=1) == step + wait
    assert machine.clock.recent_wait(within=60) == wait


def test_a_step_back_counts_at_once_and_so_does_a_quick_return(machine):
    assert machine.read(step=-40 * DAY) == -40 * DAY
    assert machine.read(after=5, step=40 * DAY) == 5


def test_a_boot_with_a_wrong_clock_is_a_jump_too(machine):
    machine.boot, machine.uptime = "second", 20
    assert machine.read(step=40 * DAY) == 20
    machine.read(after=5, step=-40 * DAY + 300)
    assert machine.read(after=11) == 316


def test_a_program_that_runs_once_in_each_boot_lags_by_one_run(machine):
    for day in range(3):
        machine.boot, machine.uptime = f"boot-{day}", 20
        assert machine.read(step=DAY) == day * DAY + 20


def test_a_damaged_record_is_replaced(machine):
    machine.record = b"\xff 1"
    assert machine.read() == machine.read(step=DAY) == 0


def test_only_a_step_forward_that_the_process_saw_leaves_the_time_known(machine):
    machine.read()
    for step, is_lower_bound in [(DAY, False), (-2 * DAY, True), (DAY, False)]:
        machine.wall += step
        machine.clock.now()
        assert machine.clock.is_lower_bound == is_lower_bound
    machine.read(step=DAY)
    assert machine.clock.is_lower_bound


def test_the_wait_for_a_jump_to_end_counts_too(machine):
    machine.read(step=-400 * DAY)
    machine.read(after=90, step=400 * DAY)
    assert machine.clock.recent_wait(within=60) == 90
