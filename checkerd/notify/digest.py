"""Joins notices about many jobs or faults into one message, so that one cause does not send a flood."""

from collections.abc import Sequence

from msgspec.structs import replace

from checkerd.notify.notice import DigestLine, Notice

_MOST_LINES = 1000


def joined(notices: Sequence[Notice]) -> Notice:
    """Returns one notice that lists all of these, in order. It has the event of the last that is no recovery."""
    lines = [line for notice in notices for line in notice.digest_lines]
    left_out = sum(notice.digest_left_out for notice in notices) + max(len(lines) - _MOST_LINES, 0)
    lines = lines[:_MOST_LINES]
    lead = next((notice for notice in reversed(notices) if notice.event != "recovery"), notices[-1])
    is_about_one = len({line.about for line in lines}) == 1
    subject = notices[-1].subject if is_about_one else _subject(lines, left_out, lead.digest_lines[-1])
    texts = [line.text for line in lines] + [f"… and {left_out} more"] * bool(left_out)
    return replace(
        lead,
        subject=subject,
        subject_without_output=subject,
        message="\n".join(texts) + "\n\nTo see how things stand: checker job list; checker status",
        digest_lines=lines,
        digest_left_out=left_out,
    )


def _subject(lines: list[DigestLine], left_out: int, lead: DigestLine) -> str:
    count, plurals = len({line.about for line in lines}) + left_out, {line.plural for line in lines}
    return f"{count} {lead.plural if len(plurals) == 1 else lead.mixed}"
