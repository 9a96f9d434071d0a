"""What the API server does to JSON documents: patches, selectors and pruning. No argument is changed."""

import msgspec


class PatchDoesNotApply(Exception):
    pass


def clone(value):
    return msgspec.json.decode(msgspec.json.encode(value))


def merged(base, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def patched(document, operations):
    for operation in operations:
        keys = [key.replace("~1", "/").replace("~0", "~") for key in operation["path"].split("/")[1:]]
        document = _applied(document, keys, operation)
    return document


def _applied(holder, keys, operation):
    key, verb = keys[0], operation["op"]
    adds_here = verb == "add" and len(keys) == 1
    if not isinstance(holder, dict) or (key not in holder and not adds_here):
        raise PatchDoesNotApply
    if len(keys) > 1:
        return {**holder, key: _applied(holder[key], keys[1:], operation)}
    if verb == "test":
        if holder[key] != operation["value"]:
            raise PatchDoesNotApply
        return holder
    if verb == "remove":
        return {other: value for other, value in holder.items() if other != key}
    return {**holder, key: operation["value"]}


def selects(obj, labels="", fields=""):
    about = obj["metadata"]
    if labels and not _all_hold(labels, about.get("labels") or {}):
        return False
    parts = ((part, obj.get(part, {})) for part in ("metadata", "involvedObject"))
    return not fields or _all_hold(fields, {f"{part}.{key}": of[key] for part, of in parts for key in of})


def _all_hold(selector, values):
    terms = (term.partition("=") for term in selector.split(","))
    return all(
        (values.get(key.rstrip("!")) == value) != key.endswith("!") if equals else key in values
        for key, equals, value in terms
    )


def pruned(value, schema):
    """Drops nulls and the fields that a CRD does not know."""
    if isinstance(value, list) and "items" in schema:
        return [pruned(item, schema["items"]) for item in value]
    known = schema.get("properties")
    if not isinstance(value, dict) or known is None:
        return value
    keeps_unknown = schema.get("x-kubernetes-preserve-unknown-fields")
    return {
        key: pruned(item, known[key]) if key in known else item
        for key, item in value.items()
        if (item is not None if key in known else keeps_unknown)
    }
