"""Properties of the encoding and of the log's reader, over every kind of event."""

import io
from functools import cache

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec import inspect

from arcfold.errors import BadInput
from arcfold.inputs import DEEPEST_NESTING, Input, nests_too_deep
from events.codec import UnreadableEntry, decode_entry, decode_event, encode, in_fold_order
from events.facts import Decision, Entry, Event, PictureComplete, SessionOpened
from events.logfile import Header, UnreadableLog, read_log, write_log
from tests.replay.support import replay, run
from tests.replay.variants import SAVED_AS

few = settings(max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck))

TEXT = st.text(max_size=8)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
PLAIN = {
    inspect.StrType: TEXT,
    inspect.IntType: st.integers(0, 2**63 - 1),
    inspect.FloatType: st.floats(allow_nan=False, allow_infinity=False),
    inspect.BoolType: st.booleans(),
    inspect.NoneType: st.none(),
    inspect.AnyType: JSON,
    inspect.RawType: JSON.map(encode).map(msgspec.Raw),
}


def values(kind):
    match kind:
        case inspect.StructType():
            return structs(kind.cls)
        case inspect.UnionType():
            return st.one_of([values(each) for each in kind.types])
        case inspect.EnumType():
            return st.sampled_from(kind.cls)
        case inspect.VarTupleType():
            return st.lists(values(kind.item_type), max_size=2).map(tuple)
        case inspect.TupleType():
            return st.tuples(*map(values, kind.item_types))
        case inspect.DictType():
            return st.dictionaries(values(kind.key_type), values(kind.value_type), max_size=2)
    return PLAIN[type(kind)]


@cache
def structs(cls):
    fields = inspect.type_info(cls).fields
    required = {field.name: values(field.type) for field in fields if field.required}
    optional = {field.name: values(field.type) for field in fields if not field.required}
    return st.fixed_dictionaries(required, optional=optional).map(lambda given: cls(**given))


HEADER = Header(product_version="1", namespace="ns", name="ci")
ENTRIES = st.lists(structs(Entry), max_size=3)


def written(entries):
    out = io.BytesIO()
    write_log(out, HEADER, entries)
    return out.getvalue()


def read(data):
    header, entries = read_log(Input("log", io.BytesIO(data)))
    return header, list(entries), entries.cut_off_line


@settings(few, max_examples=100)
@given(values(inspect.type_info(Event)))
def test_every_event_survives_its_encoding(event):
    assert decode_event(encode(event)) == event


@few
@given(st.binary(max_size=40) | JSON.map(encode))
def test_anything_else_is_refused(data):
    with pytest.raises(UnreadableEntry):
        decode_entry(data)


@few
@given(ENTRIES, st.sampled_from(sorted(SAVED_AS)))
def test_a_log_reads_back_however_it_was_saved(entries, form):
    assert read(SAVED_AS[form](written(entries))) == (HEADER, entries, 0)


@few
@given(ENTRIES.filter(bool), st.data())
def test_a_log_that_is_cut_anywhere_gives_its_whole_lines(entries, data):
    whole = written(entries)
    cut = whole[: data.draw(st.integers(whole.index(b"\n") + 1, len(whole)))]
    at_line_end = cut.endswith(b"\n") or whole[len(cut) :].startswith(b"\n")
    count = len(cut.splitlines()) - (1 if at_line_end else 2)
    assert read(cut) == (HEADER, entries[:count], 0 if at_line_end else count + 2)


@few
@given(ENTRIES.filter(bool), st.binary(min_size=1, max_size=20), st.data())
def test_a_damaged_line_is_named(entries, junk, data):
    lines = written(entries).splitlines(keepends=True)
    index = data.draw(st.integers(1, len(entries)))
    lines.insert(index, b"?" + junk.replace(b"\n", b"") + b"\n")
    with pytest.raises(UnreadableLog) as caught:
        read(b"".join(lines))
    assert caught.value.line == index + 1


@few
@given(st.sampled_from([b"", b"\x1f\x8b", b"\xff\xfe", b"\xef\xbb\xbf"]), st.binary(max_size=60))
def test_any_bytes_are_refused_in_words(start, rest):
    with pytest.raises((UnreadableLog, BadInput), match="line "):
        read(start + rest)


@few
@given(st.data(), st.sampled_from([(), ("--all",), ("--verify",), ("--at", "+1h"), ("--html", "-")]))
def test_entries_that_make_no_sense_never_crash_a_replay(log, data, options):
    lines = log.splitlines(keepends=True)[:80]
    stray = data.draw(values(inspect.type_info(Event)))
    at = data.draw(st.integers(2, len(lines)))
    lines[at : at + data.draw(st.integers(0, 10))] = [encode(Entry(at, 1_800_000_001.0, stray)) + b"\n"]
    assert replay(b"".join(lines), *options).exit_code in ((0, 1, 2) if "--verify" in options else (0, 2))


@pytest.mark.parametrize("command", [("replay", "-", "--html", "-"), ("jobs", "-f", "-")])
def test_an_impossible_wait_is_bad_input(log, command):
    stray = Entry(2, 1_800_000_001.0, SessionOpened(1, "", waited_s={"job": 1e17}))
    result = run(*command, stdin=b"".join(log.splitlines(keepends=True)[:2]) + encode(stray) + b"\n")
    assert (result.exit_code, "does not fit" in result.stderr) == (2, True)


@few
@given(st.lists(st.text('[]{}"\\a', max_size=5), min_size=1, max_size=5), st.integers(-2, 2))
def test_nesting_is_counted_exactly_whatever_the_strings_hold(texts, beyond):
    value = texts
    for level in range(DEEPEST_NESTING + beyond - 1):
        text = texts[level % len(texts)]
        value = {text: value} if level % 2 else [text, value, []]
    assert nests_too_deep(encode(value)) == (beyond > 0)


@few
@given(st.lists(st.none() | st.integers(0, 4), max_size=30))
def test_fold_order_puts_each_decision_right_after_what_it_knew(lags):
    stream, decided = [], 0
    for position, lag in enumerate(lags, 1):
        event = PictureComplete()
        if lag is not None:
            event, decided = Decision(max(decided, position - 1 - lag), 0.0, ()), position
        stream.append(Entry(position, 0.0, event))
    ordered = list(in_fold_order(stream))
    assert sorted(ordered, key=lambda entry: entry.position) == stream
    for index, entry in enumerate(ordered):
        if isinstance(entry.event, Decision):
            assert {each.position for each in ordered[:index]} == set(range(1, entry.event.position + 1))
