"""However a dump was saved it reads alike, and whatever else is given is refused in one line."""

import copy
import gzip
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.explain.support import as_dump, exited, explain, healthy, pod, reasons, report, runner

OBJECTS = healthy(
    failed=runner("bbbbb", phase="Failed"),
    crash=[runner("ccccc"), pod("ccccc", exited(1)), runner("ddddd"), pod("ddddd", exited(1))],
)
OBJECTS = json.loads(json.dumps(OBJECTS))  # shared parts would be written as YAML aliases
EXPECTED = report(OBJECTS)


def typed_list(kind, objects):
    items = [{key: value for key, value in each.items() if key != "kind"} for each in objects]
    return {"kind": f"{kind}List", "items": items}


FORMS = {
    "List": as_dump,
    "documents": yaml.safe_dump_all,
    "appended Lists": lambda objects: as_dump(objects[:3]) + as_dump(objects[3:]),
    "appended objects": lambda objects: "".join(map(yaml.safe_dump, objects)),
    "JSON": lambda objects: json.dumps({"kind": "List", "items": objects}, indent=4),
    "JSON array": json.dumps,
    "JSON stream": lambda objects: "\n".join(map(json.dumps, objects)),
    "lists of the API": lambda objects: "".join(
        json.dumps(typed_list(each["kind"], [each])) for each in objects
    ),
}
SAVERS = {
    "plain": str.encode,
    "BOM": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": lambda text: f"\n\n{text}\n\n".encode(),
    "Markdown": lambda text: f"```yaml\n{text}\n```\n".encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.just(10**400),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "kind", "x"]), inner)
    ),
    max_leaves=4,
)


def places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def assert_answered_or_refused(told):
    assert told.code in (0, 1, 2)
    assert bool(told.text) == (told.code != 2)
    assert told.text.replace("\n", "").isprintable() or not told.text.isascii()


@settings(max_examples=30, deadline=None)
@given(st.permutations(OBJECTS), st.sampled_from(sorted(FORMS)), st.sampled_from(sorted(SAVERS)))
def test_order_form_and_encoding_change_nothing(objects, form, saver):
    assert reasons(EXPECTED) == ["FailedRunnersHoldSlots", "RunnersFailing"]
    assert report(SAVERS[saver](FORMS[form](objects))) == EXPECTED


@settings(max_examples=200, deadline=None)
@given(st.sampled_from(list(places(OBJECTS))), VALUES, st.sampled_from([(), ("build",), ("-o", "json")]))
@pytest.mark.slow
def test_any_value_in_any_place_is_answered_or_refused(path, value, arguments):
    holder = objects = copy.deepcopy(OBJECTS)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    assert_answered_or_refused(explain(json.dumps(objects), *arguments))


@settings(max_examples=60, deadline=None)
@given(st.sampled_from([as_dump(OBJECTS), FORMS["JSON"](OBJECTS)]), st.data())
def test_damaged_text_is_answered_or_refused(text, data):
    cut = data.draw(st.integers(0, len(text)))
    noise = data.draw(
        st.binary(max_size=6) | st.sampled_from([b"!!set ", b"&a ", b"*a", b"? [", b"<<: ", b"---\n"])
    )
    assert_answered_or_refused(
        explain(text[:cut].encode() + noise + text[cut:].encode() * data.draw(st.booleans()))
    )


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
REFUSED = {
    "empty": ("", "line 1: it holds no Kubernetes object"),
    "a table": ("NAME   AGE\nlinux  3d\n", "-o yaml"),
    "other kinds": ("kind: Deployment\n", "only Deployment"),
    "legacy mode": ("apiVersion: actions.summerwind.dev/v1alpha1\nkind: Runner\n", "legacy mode"),
    "bad YAML": ("kind: List\nitems:\n- a: b: c\n", "line 3: bad YAML"),
    "cut JSON": ('{\n"items": [\n{"kind":', "line 3: the JSON is cut off"),
    "cut gzip": (gzip.compress(as_dump(OBJECTS).encode(), mtime=0)[:-30], "cut off"),
    "binary": (b"a: b\n\x00\x01", "line 2: it holds a control character"),
    "bomb": (BOMB, "aliases expand too far"),
    "cycle": ("items: &a [*a]\n", "no finished anchor"),
    "deep YAML": ("a:\n" + "- " * 5000 + "x\n", "line 2: it nests deeper than the limit of 100"),
    "deep JSON": ('{"a":\n' * 5000, "nests deeper than the limit of 100"),
    "code": ("a: !!python/object/apply:os.getpid []\n", "line 1: bad YAML"),
    "no name": ("kind: EphemeralRunner\nmetadata: {}\n", "EphemeralRunner is malformed"),
    "newer log": ('{"format":"arcfold-log","format_version":99}\n', "line 1: the log has format version 99"),
}


@pytest.mark.parametrize(("data", "cause"), REFUSED.values(), ids=REFUSED)
def test_unreadable_input_exits_2_with_its_line_and_cause(data, cause):
    told = explain(data)
    assert (told.code, told.text) == (2, "")
    assert cause in told.errors


def test_a_yaml_list_that_was_cut_off_is_read_with_a_warning():
    told = explain(as_dump(OBJECTS).removesuffix("kind: List\n"))
    assert told.code == 1
    assert "may be cut off" in told.errors
