import base64
import hashlib
import json

import pytest

from events.scrub import scrub

DIGEST = hashlib.sha256(b"image").hexdigest()
JIT_CONFIG = base64.b64encode(
    json.dumps({".runner": base64.b64encode(DIGEST.encode() * 4).decode()}).encode()
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("bad ghp_" + "a1" * 18 + ".", "bad ***."),
        ("bad ghs_abc123, github_pat_11AB_cd", "bad ***, ***"),
        ("bad gh\x00p_abcdef123456", "bad ***"),
        ("got eyJhbGciOiJub25lIn0.eyJleHAiOjF9. here", "got *** here"),
        ("Authorization: Bearer abc.def", "Authorization: Bearer ***"),
        ("sent RemoteAuth AABBCC", "sent RemoteAuth ***"),
        ("Proxy-Authorization: Basic dTpw", "Proxy-Authorization: Basic ***"),
        ("a -----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY----- b", "a *** b"),
        ("cut -----BEGIN PRIVATE KEY-----\nMII", "cut ***"),
        ("via http://me:p@ss@proxy:3128/x", "via http://***@proxy:3128/x"),
        ("via http://me:a/b@proxy:3128", "via http://***@proxy:3128"),
        ("GET /q?sig=abc&x=1", "GET /q?sig=***&x=1"),
        (f"--jitconfig {JIT_CONFIG.decode()} failed", "--jitconfig *** failed"),
        ("\x1b[31mred\x1b[0m\r\n\tnext\ud800\u202e", "red\n next"),
    ],
)
def test_credentials_and_control_characters_are_removed(text, expected):
    assert scrub(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        f"ghcr.io/actions/actions-runner@sha256:{DIGEST}",
        f"docker-pullable://nginx@sha256:{DIGEST}{DIGEST}",
        "uid 7c1f0a52-3d4e-5b6a-8c9d-0e1f2a3b4c5d",
        'pods "a-very-long-scale-set-name-for-linux-x64-8f7d6-runner-abc12" not found',
        "GitHub.Actions.RunnerScaleSetSessionConflictExceptionOfSomeLength",
        "ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE=1",
        "https://github.com/AcmeCorp/Some-Long-Repository-Name/actions/runs/123456789",
        "AcmeCorp/tools/.github/workflows/build.yml@refs/heads/main",
        "invalid bearer token",
        "highs_and_lows",
    ],
)
def test_what_an_operator_needs_stays_readable(text):
    assert scrub(text) == text


def test_known_secrets_are_masked_before_the_cut():
    assert scrub("it is opensesame, they say", 12, secrets=["opensesame", ""]) == "it is ***, …"


@pytest.mark.parametrize("unit", ["eyJ", "://a:", "-----BEGIN ", "Bearer ", "aB", "ghp_", " ", "\x1b["])
def test_hostile_input_comes_back_bounded(unit):
    assert len(scrub(unit * (200_000 // len(unit)), 100)) <= 100
