"""Reads the wrapper's options and variables, by hand, since importing a parser would double its start-up time."""

import os
import re
from _blake2 import blake2b
from collections.abc import Mapping

from checkerd import __version__
from checkerd.base.errors import Refused, suggestion

USAGE = """\
Usage: checker-wrap [OPTIONS] [--] COMMAND...

  Run a cron job with a timeout, a lock, logs and metrics. It is silent when the job succeeds. When the job
  fails, a report goes to the notifiers, or is printed for cron to mail. It exits as the job did; 124 on timeout.

Options, each with the variable that stands in for it:
  --timeout D          MAX_EXECUTION_TIME  As timeout(1) reads it; 0 for none. [default: 8h]
  --kill-after D                           From SIGTERM to SIGKILL. [default: 60]
  --lock               SET_EXECUTION_LOCK  Skip this run, in silence, while the last one is still going.
  --lock-name NAME                         The same, with a lock that other jobs and procedures can share.
  --start-delay A-B    START_DELAY_RANGE   First wait a random number of seconds.
  --log-dir DIR        LOGS                [default: <log-dir>/<name>]
  --mail ADDRESS       REPORT_MAIL         Mail failures here, in place of the config's notifiers.
  --subject TEXT       REPORT_SUBJ
  --tail N                                 Lines of each stream in a report. [default: 10000]
  --zabbix-item KEY    ZABBIX_ITEM         Send it 1 on success, for the host in HOSTNAME.
  --notify NAME                            A notifier of checkerd.yaml, in place of the default ones. Repeatable.
  --name NAME                              [default: a lone script's name, or the program's and a hash]
  --marker TEXT                            Fail unless stdout has this line.
  --on-exit COMMAND                        Run this with sh afterwards, however the job ended.
  --schedule EXPR                          The job's cron text, so that it is overdue when cron does not start it.
  --stuck-after D                          A run that takes longer is stuck. [default: by its recent successes]
  --expect-success D                       The job is overdue when it has had no success for this long.
  --exit-zero                              Exit 0 whatever the job did.
  --config FILE        CHECKERD_CONFIG

Example:
  30 2 * * *  checker-wrap --lock --timeout 2h --mail ops@example.com /usr/local/bin/backup
"""
_VARIABLES = {
    "timeout": "MAX_EXECUTION_TIME",
    "lock": "SET_EXECUTION_LOCK",
    "start-delay": "START_DELAY_RANGE",
    "log-dir": "LOGS",
    "mail": "REPORT_MAIL",
    "subject": "REPORT_SUBJ",
    "zabbix-item": "ZABBIX_ITEM",
}
_IN_TEMPLATE = "CHECKER_WRAP_INSIDE"
_SWITCHES = ("lock", "exit-zero")
_OPTIONS = [line.split()[0][2:] for line in USAGE.splitlines() if line.startswith("  --")]
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class HelpWanted(Exception):
    """Holds what to print."""


class Options:
    """Reads the options, or raises Refused or HelpWanted. `given` holds the arguments that make them again."""

    def __init__(self, words: list[str], variables: Mapping[str, str]) -> None:
        self.given = words, {name: variables[name] for name in _VARIABLES.values() if name in variables}
        self._values = {option: variables[name] for option, name in _VARIABLES.items() if variables.get(name)}
        self.notify: list[str] = []
        self.command = self._take_options(words)
        if not self.command:
            raise Refused("a command is missing; see checker-wrap --help")
        get = self._values.get
        self.name = _checked_name(get("name") or _name_of(self.command))
        # checker-wrap.sh gives --name too, but makes it from the file's name, as the default is made.
        self.template_script = self.command[1] if self.command[1:2] == [variables.get(_IN_TEMPLATE)] else None
        self.name_is_chosen = bool(get("name")) and not self.template_script
        self.timeout = self._duration("timeout", "8h") or None
        self.kill_after = self._duration("kill-after", "60")
        self.stuck_after, self.expect_success = self._period("stuck-after"), self._period("expect-success")
        self.start_delay = self._range()
        self.tail = self._tail()
        self.exit_zero = "exit-zero" in self._values
        self.log_dir, self.mail, self.subject = map(get, ("log-dir", "mail", "subject"))
        self.zabbix_item = get("zabbix-item")
        self.marker, self.on_exit, self.schedule, self.config = map(get, ("marker", "on-exit", "schedule", "config"))

    @property
    def lock(self) -> str | None:
        shared = self._values.get("lock-name")
        return f"name:{shared}" if shared else f"wrap:{self.name}" if "lock" in self._values else None

    def _take_options(self, words: list[str]) -> list[str]:
        while words and words[0].startswith("-"):
            word, *words = words
            option, equals, value = word.removeprefix("--").partition("=")
            if word == "--":
                break
            if word in ("-h", "--help", "--version"):
                raise HelpWanted(f"checker-wrap, version {__version__}\n" if word == "--version" else USAGE)
            if option in _SWITCHES and not equals:
                value = "yes"
            elif option not in _OPTIONS or option in _SWITCHES:
                hint = suggestion(word, [f"--{known}" for known in _OPTIONS])
                raise Refused(f"unknown option '{word}'{hint}")
            elif not equals:
                if not words:
                    raise Refused(f"{word} needs a value; see checker-wrap --help")
                value, *words = words
            self._values[option] = value
            self.notify += value.split(",") if option == "notify" else []
        return words

    def _duration(self, option: str, default: str) -> float:
        if (seconds := _read_duration(self._values.get(option, default))) is None:
            raise self._refusal(option, "a duration; write seconds, or a number and s, m, h or d")
        return seconds

    def _period(self, option: str) -> float | None:
        seconds = self._duration(option, "0")
        return seconds if 0 < seconds < 1e10 else None

    def _range(self) -> tuple[float, float]:
        low, _, high = self._values.get("start-delay", "0").rpartition("-")
        least, most = _read_duration(low or "0"), _read_duration(high)
        if least is None or most is None or not least <= most < 1e9:
            raise self._refusal("start-delay", "a range of seconds; write one like 0-300")
        return least, most

    def _tail(self) -> int:
        if not re.fullmatch("[0-9]{1,9}", lines := self._values.get("tail", "10000")):
            raise self._refusal("tail", "a number of lines")
        return int(lines)

    def _refusal(self, option: str, wanted: str) -> Refused:
        variable = f" or {_VARIABLES[option]}" if option in _VARIABLES else ""
        return Refused(f"--{option}{variable}: '{self._values[option]}' is not {wanted}")


def _read_duration(text: str) -> float | None:
    match = re.fullmatch(r"\+?((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|inf(?:inity)?)([smhd]?)", text.strip())
    return float(match[1]) * _SECONDS[match[2]] if match else None


def _name_of(command: list[str]) -> str:
    program = re.sub(r"[^\w .+-]", "_", os.path.basename(command[0])).lstrip(".")[:60] or "job"
    digest = blake2b(b"\0".join(map(os.fsencode, command)), digest_size=4).hexdigest()
    return program if len(command) == 1 else f"{program}-{digest}"


def _checked_name(name: str) -> str:
    if "/" in name or name.startswith(".") or not name.isprintable() or len(name.encode()) > 200:
        raise Refused(f"{name!a} cannot name a job; use up to 200 bytes, with no / and no leading dot")
    return name
