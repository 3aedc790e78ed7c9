"""Makes a random history from a seed: some jobs, and what is done to them and to the daemon."""

import json
import random
from typing import NamedTuple

EPOCH = 1_803_859_200  # a midnight. The times of a history are seconds since then.
DAY = 86400
FIRST_START, LENGTH = 20, 3 * 3600
HANG = 20 * 3600
_WEIGHTS = {"edit": 7, "run": 5, "cancel": 4, "approve": 4, "pause": 1, "resume": 2, "acknowledge": 2, "break": 1}
_WEIGHTS |= {"reload": 1, "stop": 2, "crash": 1, "jump": 3}


class Version(NamedTuple):
    """What a run does: it may ask for approval, then sleeps, and then comes to the step `work`."""

    asks: bool
    seconds: int
    work: str  # succeeds, fails, is-guarded, or fails-for-a


class Job(NamedTuple):
    name: str
    periods: dict[str, int]  # by the value of `v` that the schedule gives. The default is "a".
    config: dict
    first: Version

    def text(self, version):
        value = {"fails": "a", "fails-for-a": "{{ v == 'a' && 'a' || 'fine' }}"}.get(version.work, "fine")
        steps = {"ask": {"approve": "Sure?"}} if version.asks else {}
        steps["wait"] = {"action": {"sleep": version.seconds}}
        steps["work"] = {
            "when": {"const": version.work != "is-guarded"},
            "assert": {"const": value, "expect": {"value": "fine"}},
        }
        schedules = [
            {"cron": f"*/{period // 60} * * * *" if period < 3600 else "0 * * * *"}
            | ({"vars": {"v": v}} if v != "a" else {})
            for v, period in self.periods.items()
        ]
        config = self.config | {"timezone": "UTC"} | ({"schedule": schedules} if schedules else {})
        variables = {"v": {"type": "string", "visibility": "public", "default": "a"}}
        return json.dumps({"vars": variables, "steps": steps, "config": config})


class Act(NamedTuple):
    at: float
    kind: str
    job: str = ""
    detail: object = None


class History(NamedTuple):
    seed: int
    jobs: list[Job]
    acts: list[Act]


def random_history(seed):
    dice = random.Random(seed)
    jobs = [_job(dice, f"job{number}") for number in range(dice.randint(2, 4))]
    acts, minute = [Act(FIRST_START, "start")], 0
    while (minute := minute + dice.choice([1, 1, 2, 4, 8])) < LENGTH // 60 - 15:
        (kind,) = dice.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
        at, job = minute * 60 + dice.choice([15, 30, 45]), dice.choice(jobs).name
        if kind in ("stop", "crash"):
            down = dice.choice([0, 1, 1, 3, 12, 40, 130])
            minute += down
            acts += [Act(at, kind), Act(at + down * 60 + 5, "start")]
            minute += 1
        elif kind == "jump":  # by whole days, too briefly to be believed, and maybe over a tick or a run's end
            at, step = minute * 60 + dice.choice([19, 56]), DAY * dice.choice([-400, -1, 1, 400])
            kind = dice.choice(["run", "cancel", "resume", "acknowledge", "reload"])
            acts += [Act(at, "jump", detail=step), _act(dice, at + 2, kind, job), Act(at + 8, "jump", detail=0)]
        else:
            acts.append(_act(dice, at, kind, job))
    return History(seed, jobs, [*acts, Act(max(LENGTH, acts[-1].at + 900) + 30, "end")])


def _act(dice, at, kind, job):
    until, which = dice.choice([None, at + 307, at + 1507]), dice.choice([0, 0, -1])
    details = {"edit": _version(dice), "run": dice.choice("aabc"), "pause": until, "cancel": which}
    return Act(at, kind, "" if kind == "reload" else job, details.get(kind))


def _job(dice, name):
    periods = {v: 60 * dice.choice([3, 5, 10, 15, 30, 60]) for v in dice.choice(["a", "a", "a", "ab", "ab", "b", ""])}
    config = {
        "lock": dice.choice([None, False, "shared", "shared", "shared"]),
        "overlap": dice.choice([None, None, None, "skip", "skip", "queue", "replace"]),
        "start-delay": dice.choice([None, None, None, 100, 400]),
        "stuck-after": dice.choice([None, 400, 1300]),
        "late-after": dice.choice([None, None, None, 130, 1000]),
        "expect-success": dice.choice([None, None, 1100, 2500]),
        "catchup": dice.choice([None, None, None, True]),
        "run-on-node": dice.choice([None] * 8 + ["here", "there"]),
    }
    if config["lock"] is False:
        config["overlap"] = None
    return Job(name, periods, {key: value for key, value in config.items() if value is not None}, _version(dice))


def _version(dice):
    work = dice.choice(["succeeds"] * 4 + ["is-guarded", "is-guarded", "fails", "fails-for-a"])
    return Version(dice.random() < 0.1, dice.choice([1, 1, 22, 22, 22, 82, 82, 202, 502, 1402, HANG]), work)
