import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.run import run_seed

SEEDS, BATCH = 75, 25
PRINT_DIGEST = """
import hashlib
from events.codec import encode
from tests.simulation.__main__ import prepare_process
from tests.simulation.run import Run

prepare_process()
digest = hashlib.sha256()
for seed in range(3):
    run = Run(seed)
    run.play()
    digest.update(encode([stream.entries for stream in run.world.all_streams]))
print(digest.hexdigest())
"""


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_seeds_are_safe_and_live(first):
    failures = filter(None, (run_seed(seed) for seed in range(first, first + BATCH)))
    assert [failed.report for failed in failures] == []


def test_a_seed_gives_the_same_log_in_any_process():
    def digest(hash_seed):
        environment = {**os.environ, "PYTHONHASHSEED": hash_seed}
        root = Path(__file__).parents[2]
        return subprocess.check_output([sys.executable, "-c", PRINT_DIGEST], cwd=root, env=environment)

    assert digest("1") == digest("2")
