"""Starts the node, runs the given command or a shell beside it, and removes the node."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from sandbox.errors import SandboxError
from sandbox.node import cgroups, kubernetes, lifetime, needs, sources, store, tools
from sandbox.node.folder import VARIABLE, Folder
from sandbox.node.guest import ROOT_ID
from sandbox.node.images import Images
from sandbox.node.progress import Steps

CANNOT_RUN = 2


def main(command: Sequence[str]) -> int:
    folder = Folder()
    if lacking := list(needs.missing(folder)):
        print("The node cannot run here:", *lacking, sep="\n- ", file=sys.stderr)
        return CANNOT_RUN
    # The node's users must be able to read what is unpacked for them.
    os.umask(0o022)
    try:
        folder.claim()
        cgroups.remove(folder)
        code = lifetime.run_contained(lambda: _run(folder, command))
        cgroups.remove(folder)
    except (SandboxError, OSError) as error:
        print(error, file=sys.stderr)
        return CANNOT_RUN
    shutil.rmtree(folder.state)
    if code:
        print(f"The logs of the set-up, the node's parts and its pods are in {folder.logs}", file=sys.stderr)
    return code


def _run(folder: Folder, command: Sequence[str]) -> int:
    steps = Steps(folder)
    try:
        # Or what apt and the others keep there would stay on the machine after a SIGKILL.
        (temporary := folder.state / "tmp").mkdir()
        os.environ["TMPDIR"] = str(temporary)
        released = sources.released(steps)
        programs = tools.fetch(steps)
        pull = os.environ.get("TEST_NODE_PULL") == "1"
        images = Images(steps, programs, pull=pull).for_node([released, sources.working()])
        loaded = store.load(steps, programs, images)
        children = cgroups.Cgroups.create(folder, cgroups.find_parents(), ROOT_ID)
        with kubernetes.running(steps, programs, children, loaded) as kubeconfig:
            return _run_beside(command, _environment(folder, programs, kubeconfig, released))
    except (SandboxError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return lifetime.shell_code(-signal.SIGINT)


def _environment(
    folder: Folder, programs: tools.Tools, kubeconfig: Path, released: sources.Source
) -> dict[str, str]:
    own = {name: folder.state / name for name in ("bin", "helm", "kubectl")}
    for each in own.values():
        each.mkdir()
    for name in ("helm", "kubectl"):
        (own["bin"] / name).symlink_to(programs.conda / "bin" / name)
    # No proxy can be reached from the node's network.
    inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return inherited | {
        "PATH": f"{own['bin']}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "KUBECONFIG": str(kubeconfig),
        "KUBECACHEDIR": str(own["kubectl"]),
        **{f"HELM_{each}_HOME": str(own["helm"]) for each in ("CACHE", "CONFIG", "DATA")},
        VARIABLE: str(folder.path),
        "TEST_NODE_RELEASED_CHART": str(released.chart),
    }


def _run_beside(command: Sequence[str], environment: dict[str, str]) -> int:
    # Ctrl-C is now the command's to answer.
    signal.signal(signal.SIGINT, lambda *_: None)
    if not command:
        print(
            "The node is up, and kubectl and helm reach it. Leave this shell to remove it.", file=sys.stderr
        )
    return lifetime.shell_code(subprocess.call(command or [os.environ.get("SHELL", "sh")], env=environment))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
