"""The CPU time of one event, and of a worker joining, with 100 and with 5,000 live runners. No servers."""

import time

import msgspec
import structlog
from msgspec.structs import replace

from events.facts import Checkpoint, Entry, MessageReceived
from events.jobs import Job, JobUpdate, Stage, Statistics
from specs.fold.engine import Fold
from tests.world import World

JOBS = 100


def warm_pool(size: int) -> bytes:
    """The state of a settled set with one idle runner, and that runner copied."""
    world = World()
    state = world.serve("linux", min_runners=1).fold.state
    [(model_name, model)] = state.runners.items()
    for number in range(1, size):
        name = f"{model_name}-{number}"
        state.runners[name] = replace(model, name=name)
        for tracks in state.tracks.values():
            if model_name in tracks:
                tracks[name] = replace(tracks[model_name])
    state.schedule = replace(state.schedule, minimum=size)
    return msgspec.json.encode(state)


def joined(snapshot: bytes) -> Fold:
    fold = Fold("", "")
    fold.apply(Entry(0, 0.0, Checkpoint(0, msgspec.Raw(snapshot))))
    fold.decide(fold.state.now)
    return fold


def start_jobs(fold: Fold) -> None:
    """One message and one decision for each job, which is the dearest way for them to arrive."""
    state = fold.state
    for number, name in enumerate(list(state.runners)[:JOBS], 1):
        started = JobUpdate(Stage.STARTED, Job(f"job-{number}"), name)
        counted = Statistics(assigned=number, running=number)
        message = MessageReceived(state.demand.scale_set_id, number, counted, (started,))
        fold.apply(Entry(state.position + 1, state.now + 0.001, message))
        fold.decide(state.now)


def main() -> None:
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    for size in (100, 5000):
        snapshot = warm_pool(size)
        joins, events = [], []
        for _ in range(5):
            before = time.process_time()
            fold = joined(snapshot)
            between = time.process_time()
            start_jobs(fold)
            joins.append(between - before)
            events.append((time.process_time() - between) / JOBS)
        print(f"{size:5} runners: one event {1000 * min(events):.2f} ms, joining {1000 * min(joins):.0f} ms")


if __name__ == "__main__":
    main()
