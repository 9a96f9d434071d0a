import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("package", "distribution"), [("statemachine", "python-statemachine"), ("events", "Events")]
)
def test_another_package_with_our_import_name_is_named_in_one_line(tmp_path, package, distribution):
    (tmp_path / f"{package}.py").write_text("")
    about = tmp_path / f"{distribution.replace('-', '_')}-1.0.dist-info"
    about.mkdir()
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n")
    (about / "top_level.txt").write_text(package)
    done = subprocess.run(
        [sys.executable, "-m", "arcfold", "check"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    [line] = done.stderr.splitlines()
    assert (done.returncode, distribution in line, "pipx install" in line) == (1, True, True)
