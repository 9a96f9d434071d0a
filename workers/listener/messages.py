"""Turns what the Actions service says into what the log holds."""

from events.facts import MessageReceived
from events.jobs import Job, JobUpdate, Stage, Times
from workers import github


def received(scale_set_id: int, message: github.Message) -> MessageReceived:
    updates = tuple(_update(entry) for entry in message.jobs)
    return MessageReceived(scale_set_id, message.id, message.statistics, updates)


def _update(entry: github.JobEntry) -> JobUpdate:
    job = Job(
        id=entry.job_id,
        request_id=entry.request_id,
        repository="/".join(filter(None, (entry.owner, entry.repository))),
        workflow_ref=entry.workflow_ref,
        name=entry.display_name,
        run_id=entry.workflow_run_id,
        trigger=entry.event_name,
    )
    stamps = (entry.queued_at, entry.assigned_at, entry.runner_assigned_at, entry.finished_at)
    times = Times(*(round(each, 3) for each in stamps))
    return JobUpdate(Stage(entry.type), job, entry.runner_name, entry.runner_id, entry.result, times)
