"""Commands on the scale set at the Actions service."""

from contextlib import suppress

from msgspec.structs import replace

from events import commands as c
from events.failures import CallFailed, Cause
from events.results import ScaleSetFound
from workers.github import ActionsClient, ScaleSet
from workers.worker.handlers.task import Task

DEFAULT_GROUP_ID = 1
DEFAULT_GROUP_NAME = "Default"
DELETING_CLIENT = "arcfold-deletion"


def check_access(task: Task, command: c.CheckAccess) -> None:
    client = task.connections.client(command.access)
    task.fence()
    client.check_credentials()
    _group_id(client, command.group)


def register(task: Task, command: c.RegisterScaleSet) -> None:
    client = task.connections.client(command.access)
    group_id = _group_id(client, command.group)
    scale_set = client.find_scale_set(group_id, command.name)
    adopted = scale_set is not None
    if not scale_set:
        task.fence()
        try:
            scale_set = client.create_scale_set(command.name, group_id, (command.name, *command.labels))
        except CallFailed as error:
            adopted = error.cause == Cause.SCALE_SET_EXISTS
            if not adopted or not (scale_set := client.find_scale_set(group_id, command.name)):
                raise
    task.result = replace(_found(scale_set, command.name, command.group), adopted=adopted)


def get(task: Task, command: c.GetScaleSet) -> None:
    task.fence()
    task.result = _found(task.connections.client(command.access).get_scale_set(command.scale_set_id))


def move(task: Task, command: c.MoveScaleSet) -> None:
    client = task.connections.client(command.access)
    group_id = _group_id(client, command.group)
    task.fence()
    task.result = _found(
        client.update_scale_set(command.scale_set_id, group_id=group_id), group=command.group
    )


def rename(task: Task, command: c.RenameScaleSet) -> None:
    client = task.connections.client(command.access)
    task.fence()
    task.result = _found(client.update_scale_set(command.scale_set_id, name=command.name), name=command.name)


def label(task: Task, command: c.LabelScaleSet) -> None:
    client = task.connections.client(command.access)
    scale_set = client.get_scale_set(command.scale_set_id)
    if {each.lower() for each in _found(scale_set).labels} != {each.lower() for each in command.labels}:
        task.fence()
        try:
            client.update_scale_set(scale_set.id, labels=(scale_set.name, *command.labels))
        except CallFailed as error:
            # A service that refuses the patch has ignored it, which the read-back shows.
            if error.cause != Cause.INVALID:
                raise
        scale_set = client.get_scale_set(scale_set.id)
    task.result = _found(scale_set)


def delete(task: Task, command: c.DeleteScaleSet) -> None:
    client, id, session_id = task.connections.client(command.access), command.scale_set_id, ""
    task.fence()
    if command.own_session:
        with suppress(CallFailed):  # it then lapses, and until then shows as a conflict
            client.delete_session(id, command.own_session)
    try:
        session_id = client.create_session(id, DELETING_CLIENT).id
    except CallFailed as error:
        if error.cause not in (Cause.SCALE_SET_GONE, Cause.INVALID):  # then nobody can have a session
            raise
    try:
        client.delete_scale_set(id)
    except CallFailed:
        if session_id:
            with suppress(CallFailed):
                client.delete_session(id, session_id)
        raise


def _group_id(client: ActionsClient, name: str) -> int:
    return client.find_group(name).id if name else DEFAULT_GROUP_ID


def _found(scale_set: ScaleSet, name: str = "", group: str = "") -> ScaleSetFound:
    """What was asked for stands in where the service's spelling would make the set ask again for ever."""

    def spelled(answered: str, asked: str) -> str:
        return answered if asked.lower() in ("", answered.lower()) else asked

    labels = tuple(each for each in scale_set.labels if each.lower() != scale_set.name.lower())
    group_name = spelled(scale_set.group_name, group) or DEFAULT_GROUP_NAME
    return ScaleSetFound(scale_set.id, spelled(scale_set.name, name), group_name, labels)
