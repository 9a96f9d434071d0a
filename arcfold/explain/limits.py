"""How deep a dump may nest, and the error for one that cannot be read."""

from typing import Any

from arcfold.inputs import DEEPEST_NESTING

TOO_DEEP = f"it nests deeper than the limit of {DEEPEST_NESTING} levels"


class UnreadableDump(Exception):
    def __init__(self, cause: str, line: int = 0) -> None:
        super().__init__(cause)
        self.line = line


def check_depth(document: Any, line: int) -> None:
    level = [document]
    for _ in range(DEEPEST_NESTING + 1):
        level = [
            child
            for each in level
            if isinstance(each, dict | list)
            for child in (each.values() if isinstance(each, dict) else each)
        ]
    if level:
        raise UnreadableDump(TOO_DEEP, line)
