"""Records the logs under examples/ from the simulation: python -m tests.replay.record_examples"""

from pathlib import Path

import structlog

from arcfold import __version__
from events.settings import Settings
from tests.replay.recording import exported
from tests.world import URL, World, fates

EXAMPLES = Path(__file__).parents[2] / "examples"


def scale_set_gone(world, ci):
    world.until_done(ci.queue(2))
    world.run(20)
    ci.delete_at_github()
    world.run(5)
    world.until(lambda: ci.session)
    world.until_done(ci.queue(2))


def secret_gone(world, ci):
    [job] = ci.queue(duration_s=60)
    world.until_running([job])
    world.run(10)
    ci.remove_secret()
    world.forget_tokens()
    ci.uninstall()
    ci.until_gone(within=300)


def phantom_runners(world, ci):
    world.until_done(ci.queue(3, duration_s=15))
    world.run(10)
    with world.kubelet.set_fate(fates.Crash(exit_code=1, message="/home/runner/run.sh: Permission denied")):
        jobs = ci.queue(6, duration_s=20)
        ci.until_ready("RunnersFailing")
        world.run(45)
    world.until_done(jobs, within=300)


def deprecated_runner(world, ci):
    world.settings.reassign_after_s = 3600
    image = ci.spec["template"]["spec"]["containers"][0]["image"]
    world.kubelet.set_fate(fates.Deprecated(), image=image)
    world.run(20)
    jobs = ci.queue(3, duration_s=30)
    ci.until_ready("RunnerOutdated")
    world.run(360)
    ci.set_image(f"{image.rpartition(':')[0]}:updated")
    world.until_done(jobs, within=300)


INCIDENTS = {
    "scale-set-gone": scale_set_gone,
    "secret-gone": secret_gone,
    "phantom-runners": phantom_runners,
    "deprecated-runner": deprecated_runner,
}


def play(name, *, url=URL, **options):
    world = World(Settings(version=__version__), further_rights=True)
    ci = world.serve("linux", "arc-runners", url=url, min_runners=1, max_runners=5, **options)
    INCIDENTS[name](world, ci)
    world.run(15)
    return world, ci


def main():
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    for name in INCIDENTS:
        world, ci = play(name)
        path = EXAMPLES / f"{name}.jsonl"
        path.write_bytes(exported(ci, world))
        print(f"{path.relative_to(EXAMPLES.parent)}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
