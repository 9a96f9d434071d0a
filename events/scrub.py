"""Makes text from outside safe to log and store: no credentials, no control characters, bounded."""

import re
from collections.abc import Iterable

MASK = "***"

# Anything shorter would also match inside ordinary words, and the gaps would give it away.
_SHORTEST_SECRET = 3

_UNPRINTABLE = re.compile(
    r"\x1b\[[0-9;?]{0,32}[@-~]"  # a whole terminal escape, so that no "[31m" is left behind
    r"|[\x00-\x09\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ufeff\ud800-\udfff]"
)

# Each pattern either always matches once begun, or can begin only once in a run, or looks a bounded
# distance ahead. That keeps the time linear on hostile input.
_SHAPES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?s)-----BEGIN [A-Z0-9 ]{1,64}-----.*?(?:-----END [A-Z0-9 ]{1,64}-----|\Z)", MASK),
        (r"(?:(?<![A-Za-z])gh[pousr]_|gh[pousr]_(?=[A-Za-z0-9]{20})|github_pat_)\w+(?:[.-]\w+)*", MASK),
        (r"(?<![\w-])eyJ[\w-]++\.[\w-]++(?:\.[\w-]*+)?", MASK),
        (
            r"(?i)\b(Bearer|RemoteAuth) ++(?!(?:tokens?|authentication)(?![\w.~+/=-]))[\w.~+/=-]+",
            rf"\1 {MASK}",
        ),
        (r"(?i)\b(Authorization[\"':= ]{1,4}(?:Basic|token)) ++[\w.~+/=-]+", rf"\1 {MASK}"),
        (r"://[^\s/]+@(?!sha\d)", f"://{MASK}@"),
        (r"://[^\s/:@]{1,128}:(?!\d{1,5}/)[^\s@]{1,256}@(?!sha\d)", f"://{MASK}@"),  # "/" in the password
        (r"(?i)((?:token|password|secret|[?&]sig)=)[^\s&\"']+", rf"\1{MASK}"),
    )
]
_LONG_RUN = re.compile(r"[A-Za-z0-9+/_-]{40,}={0,2}")
_UNBROKEN_RUN = re.compile(r"[A-Za-z0-9+]{129}")  # longer than a SHA-512 digest


def printable(text: str) -> str:
    """Drops control characters but newlines, and the lone surrogates that no encoder accepts."""
    return _UNPRINTABLE.sub("", text.replace("\t", " "))


def scrub(text: str, limit: int = 1000, *, secrets: Iterable[str] = ()) -> str:
    """Masks `secrets` and whatever is shaped like a credential, then cuts to `limit` characters."""
    # Control characters go first and the cut comes last: either could otherwise hide a token's shape.
    text = printable(text)
    for secret in sorted(map(printable, secrets), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    for shape, replacement in _SHAPES:
        text = shape.sub(replacement, text)
    text = _LONG_RUN.sub(lambda run: MASK if _looks_encoded(run[0]) else run[0], text)
    if len(text) <= limit:
        return text
    return text[: limit - 1] + "…" if limit > 0 else ""


def _looks_encoded(run: str) -> bool:
    """Base64 mixes both cases evenly; digests, UIDs, object names, paths and CamelCase do not."""
    if _UNBROKEN_RUN.search(run):
        return True
    upper, lower = sum(map(str.isupper, run)), sum(map(str.islower, run))
    return upper > 0 and 0.25 <= upper / (upper + lower) <= 0.85
