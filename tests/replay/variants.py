"""The ways in which a file reaches us."""

import codecs
import gzip


def _utf16(data, order):
    return ("\ufeff" + data.decode().replace("\n", "\r\n")).encode(f"utf-16-{order}")


SAVED_AS = {
    "as written": lambda data: data,
    "gzip": gzip.compress,
    "gzip in two members": lambda data: gzip.compress(data[:2]) + gzip.compress(data[2:]),
    "BOM": lambda data: codecs.BOM_UTF8 + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "UTF-16": lambda data: _utf16(data, "le"),
    "UTF-16, big-endian": lambda data: _utf16(data, "be"),
    "UTF-16 in gzip": lambda data: gzip.compress(_utf16(data, "le")),
    "blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n") + b"\t\n",
    "no last newline": lambda data: data.rstrip(b"\n"),
}
