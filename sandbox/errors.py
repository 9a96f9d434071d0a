"""The error that the sandbox shows to a person."""

import importlib.util


class SandboxError(Exception):
    """The sandbox cannot do what was asked. The message is one line, and says why."""


def require_extra(module: str) -> None:
    """Fail with the way to install `module`, which comes with the `sandbox` extra, if it is missing."""
    if importlib.util.find_spec(module) is None:
        raise SandboxError(
            f'The sandbox needs the "sandbox" extra ({module} is missing): '
            'run pip install "/path/to/arcfold[sandbox]", with the path of the project.'
        )
