"""Names a procedure after its crontab and the program that does the job's work."""

import re
from pathlib import PurePath

from checkerd.tools.crontab.jobs import CronJob

_BETWEEN_COMMANDS = re.compile(r"(?<![<>])&|[|;]")
_SUBSTITUTION_OR_REDIRECTION = re.compile(r"\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\d*[<>]+&?\s*\S+")
_PREPARATION = re.compile(r"\[\[?|test|cd|command|which|sleep|export|source|set|umask|for|fi|done")
# Words that stand before the program: keywords, launchers, interpreters, and their arguments.
_LEAD_IN = re.compile(
    r"if|then|else|elif|do|exec|env|nice|ionice|nohup|timeout|flock|chronic|sudo|run-parts"
    r"|(ba|da|z)?sh|(python|php|perl|ruby|node)[\d.]*|[\d.]+[smhd]?|.*\.lock|"
)
_LONGEST_PART = 40


def name_for(job: CronJob) -> str:
    crontab, program = _slug(job.crontab_name) or "crontab", _slug(_program(job.command)) or "job"
    return program if f"{program}-".startswith(f"{crontab}-") else f"{crontab}-{program}"


def _program(text: str) -> str:
    for command in _BETWEEN_COMMANDS.split(_SUBSTITUTION_OR_REDIRECTION.sub("", text)):
        for word in command.split():
            name = PurePath(word.strip("\"'(){}!")).name
            # After -e comes an interpreter's own code.
            if word in (".", "-e") or _PREPARATION.fullmatch(name):
                break
            if not (word.startswith("-") or "=" in word or _LEAD_IN.fullmatch(name)):
                return re.sub(r"\.(sh|py|pl|php|rb|js)$", "", name)
    return ""


def _slug(text: str) -> str:
    return re.sub(r"\W+", "-", text.lower())[:_LONGEST_PART].strip("-")
