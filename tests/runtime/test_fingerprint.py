import hashlib

import pytest

from events.codec import encode
from workers.worker.fingerprint import meaning

PYTHON = """
class Gate:
    def opens(self, at, *, after=0):
        return f"{at:>{after}} s" if at > 1.5 else (None, b"", "é", ...)
"""
LUA = "local key = arg()\nreturn call('GET', 'a --b')\n"


@pytest.fixture
def read(tmp_path):
    def read(suffix, source):
        path = (tmp_path / "source").with_suffix(suffix)
        path.write_text(source, encoding="utf-8")
        return meaning(path)

    return read


def test_comments_docstrings_and_formatting_do_not_count(read):
    edited = PYTHON.replace("0):", "0,\n):  # why\n        'What.'\n").replace('"é"', "('é')")
    assert read(".py", f'"""A module."""{edited}') == read(".py", PYTHON)
    assert read(".lua", "-- It's why.\n" + LUA.replace(" = ", "=")) == read(".lua", LUA)


@pytest.mark.parametrize(
    ("old", "new"),
    [("=0", "=False"), ("=0", ""), ("> 1.5", ">= 1.5"), (" s", "s"), ('b""', '""'), ("*, ", "")],
)
def test_any_change_of_python_code_counts(read, old, new):
    assert read(".py", PYTHON.replace(old, new)) != read(".py", PYTHON)


def test_a_constant_in_a_pattern_counts(read):
    assert read(".py", "match x:\n case False: pass") != read(".py", "match x:\n case None: pass")


def test_a_lua_string_counts_whole(read):
    assert read(".lua", LUA.replace("--b", "--c")) != read(".lua", LUA)


def test_every_python_reads_the_same_meaning(read):
    assert hashlib.sha256(encode(read(".py", PYTHON))).hexdigest()[:16] == "0039355c5b5bcb5d"
