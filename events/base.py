"""The two shapes of stored data. Defaults are left out, so a later version may add any field that has one."""

import msgspec


class Value(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Tagged(msgspec.Struct, frozen=True, omit_defaults=True, tag=True, tag_field="type"):
    """A member of a union, told apart by its class name, which is therefore part of the format."""
