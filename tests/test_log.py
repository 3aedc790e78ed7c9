import json
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from checkerd.log import logfmt

# As Go's logfmt reads it: a bare value is taken as it stands, and a quoted one has JSON's escapes.
PAIR = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*"|[^\x00-\x20"=]*)(?: |\Z)')
AWKWARD = st.text(st.sampled_from('\n\r\t\0\x1b\x7f\x85\u2028"\\= nu0я\xa0'))


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("plain", "plain"),
        ("two words", '"two words"'),
        ("one\ntwo", r'"one\ntwo"'),
        ("one\rtwo", r'"one\rtwo"'),
        ("\x1b[31m", r'"\u001b[31m"'),
        ('a"b', r'"a\"b"'),
        (r"one\ntwo", r"one\ntwo"),
        ("\\\n", r'"\\\n"'),
        (True, "True"),
    ],
)
def test_a_value_is_quoted_and_escaped_where_it_must_be(value, written):
    assert logfmt({"key": value}) == f"key={written}"


@given(AWKWARD, AWKWARD)
@example(" \0", "")
def test_any_values_stay_on_one_line_and_read_back_as_they_were(first, second):
    line = logfmt({"a": first, "b": second})
    assert line.splitlines() == [line] and not PAIR.sub("", line)
    read = [(key, json.loads(text) if text.startswith('"') else text) for key, text in PAIR.findall(line)]
    assert read == [("a", first), ("b", second)]
