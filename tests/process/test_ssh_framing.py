import pytest

from checkerd.process.ssh_framing import SshFraming


@pytest.mark.parametrize("size", [1, 7, 100, 10_000])
def test_the_scripts_lines_are_taken_out_once_however_the_reads_split_them(size):
    data = b"banner\ntoken:ready\nout\n" + b"x" * 300 + b"token:alive 7 (sleep)\ntoken:3\nlate"
    lines = []
    framing = SshFraming(b"token", lambda *line: lines.append(line))
    pieces = [framing.feed(data[start : start + size]) for start in range(0, len(data), size)]
    assert b"".join(pieces) + framing.feed(b"", is_last=True) == b"out\n" + b"x" * 300 + b"late"
    assert lines == [(b"ready", None), (b"alive", b"7 (sleep)"), (b"3", None)]
