"""Times in a file of jobs. A spreadsheet may have rewritten them."""

import re
from contextlib import suppress
from datetime import UTC, datetime

_NUMERIC = re.compile(
    r"(\d{1,4})[./-] ?(\d{1,2})[./-] ?(\d{1,4}),?[ T]+(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(AM|PM)?(.*)",
    re.ASCII,
)
_EXAMPLE = "2026-03-01T14:05:00Z"


class Dates:
    """Give `learn` every time in a file first: one such as 29/12/2025 shows the order of all."""

    def __init__(self) -> None:
        self.lacks_zone = self.lacks_seconds = False
        self._orders: set[bool] = set()  # whether the day comes first

    def learn(self, text: str) -> None:
        if not text[:4].isdigit() and (found := _NUMERIC.match(text.upper())):
            self._orders |= {day_first for day_first in (True, False) if int(found[2 - day_first]) > 12}

    def read(self, text: str) -> float:
        """Raises ValueError with the fix."""
        moment = None
        if text.endswith("Z") and len(text) > 17:
            with suppress(ValueError):
                return datetime.fromisoformat(text).timestamp()
        if found := _NUMERIC.fullmatch(text.upper().removesuffix("UTC").strip()):
            hour, rest, half, zone = int(found[4]), found[5], found[6], found[7].strip()
            hour = hour % 12 + 12 * (half == "PM") if half else hour
            year, month, day = self._date(text, *found.group(1, 2, 3))
            with suppress(ValueError):
                moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:02}{rest}{zone}")
            self.lacks_seconds |= len(rest) == 3
        if not moment:
            raise ValueError(f"{text[:40]!r} is not a date and time; write it like {_EXAMPLE}")
        self.lacks_zone |= not moment.tzinfo and not text.upper().endswith("UTC")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    def _date(self, text: str, first: str, second: str, third: str) -> tuple[str, str, str]:
        if len(first) == 4:
            return first, second, third
        if len(third) != 4 or len(self._orders) != 1:
            raise ValueError(
                f"the date {text[:40]!r} is ambiguous, since the file does not show the order of day, month "
                f"and year; write dates like {_EXAMPLE}"
            )
        return (third, second, first) if True in self._orders else (third, first, second)
