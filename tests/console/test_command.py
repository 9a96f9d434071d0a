import socket

import pytest

from tests.cli.support import arcfold, only_line


@pytest.fixture
def kubeconfig(tmp_path):
    return str(tmp_path / "absent")


@pytest.mark.parametrize(
    ("flags", "variables", "words"),
    [
        (["--listen", "8088"], {}, "write it like 127.0.0.1:8088"),
        ([], {"ARCFOLD_LISTEN": "0"}, "ARCFOLD_LISTEN"),
        ([], {"ARCFOLD_ALLOWED_HOST": "a.example,*"}, "no scheme, port or *"),
        (["--redis-url", "redis://"], {}, "REDIS_URL is not valid"),
        ([], {}, "absent"),
    ],
)
def test_a_bad_setting_is_one_line(kubeconfig, flags, variables, words):
    assert words in only_line(arcfold("console", *flags, KUBECONFIG=kubeconfig, **variables), 2)


def test_a_port_in_use_is_one_line(kubeconfig, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ["--listen", f"127.0.0.1:{taken.getsockname()[1]}", "--redis-url", f"unix://{tmp_path}/none"]
        result = arcfold("console", *flags, KUBECONFIG=kubeconfig)
    assert "give --listen another address" in only_line(result, 1)
