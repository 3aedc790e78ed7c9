"""Seeded random input. These call the language in this process, since starting a program for each would be too slow."""

import json
import shlex

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from checkerd.language.expressions.scanner import scan_text
from checkerd.language.expressions.scope import Scope
from checkerd.language.expressions.template import Template
from checkerd.language.loader import Defaults, load_procedure
from checkerd.language.values import ValueType, equal, kind_of, to_text
from checkerd.language.words import CommandLine, join_words
from checkerd.language.yaml_file.document import LoadError
from tests.harness import REPOSITORY

seeded = settings(
    max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), database=None
)
texts = st.lists(st.sampled_from([*"ab1.я '\"`\\$;|>*#:[]{},\n\t\xa0", "{{", "}}", "{{ v }}"])).map("".join)
plain_texts = texts.map(lambda text: text.replace("{", ""))
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(-1e15, 1e15) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
EXAMPLES = [path.read_text() for path in sorted(REPOSITORY.glob("etc/procedures/*.yaml")) if ".test" not in path.name]


@seeded
@given(plain_texts, values, plain_texts)
def test_a_template_keeps_the_text_around_it_and_alone_keeps_the_type(before, value, after):
    rendered = Template(scan_text(before + "{{ v }}" + after, ["v"])).render(Scope({"v": value}, dict))
    assert equal(rendered, before + to_text(value) + after if before or after else value)


@seeded
@given(st.lists(plain_texts, min_size=1, max_size=4), values.filter(lambda value: value is not None))
def test_quoted_words_come_back_and_a_value_stays_one_word(words, value):
    for line in (shlex.join(words), join_words(words)):
        assert CommandLine(line + " {{ v }}", ["v"]).render(Scope({"v": value}, dict)) == [*words, to_text(value)]


@seeded
@given(values, st.sampled_from(["string", "number", "boolean", "array", "object", "array[number]"]))
def test_conversion_gives_the_type_or_refuses_and_a_values_text_gives_it_back(value, name):
    wanted = ValueType.parse(name)
    try:
        converted = wanted.convert(value, "v")
    except ValueError as error:
        assert "variable 'v'" in str(error) and kind_of(value) != name
    else:
        assert kind_of(converted) == wanted.kind
        assert equal(wanted.convert(to_text(converted), "v"), converted)


@seeded
@given(st.sampled_from(EXAMPLES), st.integers(0, 1000), texts | values.map(json.dumps))
def test_a_damaged_procedure_loads_or_is_refused_by_line(example, number, damage):
    lines = example.splitlines()
    lines[number % len(lines)] = f"{lines[number % len(lines)].partition(':')[0]}: {damage}"
    try:
        assert load_procedure("job.yaml", "\n".join(lines).encode(), Defaults()).steps
    except LoadError as error:
        assert all(line.split(":")[1].isdigit() for line in str(error).split("\n"))
