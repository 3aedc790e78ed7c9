"""Colour codes and the like inside a secret."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checkerd.process.printable_output import plain_text
from checkerd.process.secret_masking import Masker
from tests.harness import until

SECRET = "Zq9hunter-2я77"
UNSEEN = [
    *("\x1b[01;31m\x1b[K", "\x1b[m", "\x1b[38:2::1:2:3m", "\x1b[?25l", "\x1b(B", "\x1b7", "\x1b[0m" * 500),
    *("\x1b]8;;http://example.com/" + "x" * 300 + "\x1b\\", "\x1b]0;title\x07", "\x1bP1$r\x1b\\"),
    *("\0", "\x07", "\x08", "\x0f", "\r", "\x7f", "\x9b1m", "\x85", "\u200b", "\ufeff", "\xad"),
]


def streamed(secret, data, size):
    rewriter = Masker([secret]).stream_masker()
    pieces = [rewriter.feed(data[start : start + size]) for start in range(0, len(data), size)]
    return b"".join(pieces) + rewriter.feed(b"", is_last=True)


@settings(deadline=None, max_examples=40)
@given(
    st.lists(st.sampled_from(["", *UNSEEN]), min_size=len(SECRET) - 1, max_size=len(SECRET) - 1),
    st.sampled_from([3, 7, 64, 1000]),
)
def test_it_is_masked_wherever_they_stand_and_however_reads_split_it(between, size):
    text = "<" * 200 + "".join(map("".join, zip(SECRET, [*between, ""], strict=True))) + ">" * 200
    masked = Masker([SECRET]).mask(text)
    assert plain_text(masked) == "<" * 200 + "***" + ">" * 200
    assert streamed(SECRET, text.encode(), size) == masked.encode()


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("\x1b[1mZq9\x1b[0mhunter-2я77\x1b[K.", "\x1b[1m***\x1b[0m\x1b[K."),
        ("".join(f"{each}\b{each}" for each in "Zq9hunter") + "-2я77", "Z\b***"),
        (f"\x1b]8;;http://h/?t={SECRET}\x07link", "\x1b]8;;http://h/?t=***\x07link"),
        (json.dumps("Zq\x1b[31m9\x1b[Khun\x07ter-2я77"), '"***"'),
        ("Zq9\x1b[Khunter%2D2%D1%8F77", "***"),
        (f"{SECRET}\x07{SECRET}{SECRET}", "***\x07******"),
        ("Zq9\x1b[1m\nhunter-2я77\0", "Zq9\x1b[1m\nhunter-2я77\0"),
    ],
)
def test_only_the_secret_is_changed(text, masked):
    assert Masker([SECRET]).mask(text) == masked
    assert streamed(SECRET, text.encode(), 1) == masked.encode()
    assert bool(Masker([SECRET]).found_in(text)) == (text != masked)


@pytest.mark.parametrize("unseen", [*UNSEEN, "\x1b", "\x9b"], ids=lambda unseen: ascii(unseen[:9]))
def test_it_is_masked_at_each_place_and_where_an_error_has_quoted_it(unseen):
    secret = "Zqhunterwxyzabc"
    for place in range(1, len(secret)):
        text = secret[:place] + unseen + secret[place:]
        assert plain_text(streamed(secret, text.encode(), 1 + len(unseen) // 50).decode()) == "***"
        assert Masker([secret]).mask(json.dumps(text, ensure_ascii=False)) == '"***"'


def test_putting_a_message_on_one_line_makes_no_secret():
    assert Masker(["correct horse", "a  b"]).mask("correct\n\thorse, a b, a++b") == "***, ***, ***"


def test_a_secret_may_hold_bytes_that_are_not_utf8():
    assert streamed("pass\udce9word", b"pass\xe9word pass%E9word pa\x1b[Kss\xe9word", 1) == b"*** *** ***"
    assert Masker(["pass\udce9word"]).mask("\ud800 pass\udce9word") == "\ud800 ***"


def test_no_log_error_or_notification_holds_a_coloured_secret(site, web):
    site.configure(f"notifiers: {{chat: {{url: 'json://{web.address}'}}}}\ndefaults: {{notify: chat}}")
    site.write(
        "p",
        """
        vars: {token: {default: Zq9hunter2SECRET, secret: true}}
        steps:
          say: {action: {shell: 'echo "a=$token" | grep --color=always "[0-9]"', log: "{{ @result }} {{ [@result] }}"}}
          fail: {action: {shell: 'echo "b=$token" | grep --color=always "[0-9]" >&2; exit 3'}}
        """,
    )
    site.start()
    record = site.wait(site.execute("p"))
    until(lambda: web.requests)
    sent = json.loads(web.requests[0].body)["message"]
    assert "a=***" in sent and "b=***" in sent
    logs = [path.read_text() for path in Path(record["log_dir"]).iterdir()]
    assert not [text for text in (sent, json.dumps(record), *logs) if "hunter" in text]
