"""The checks on GitHub. All that they change belongs to the throwaway scale set."""

from arcfold.doctor.checks import Checklist, Finding, Status
from arcfold.doctor.trial import Trial
from events.failures import CallFailed, Cause
from workers.github.credentials import App
from workers.github.group_policy import admits_public_repositories
from workers.github.urls import SCALE_SETS

_REPORT = "Run this again, and if it stays so, report it with the output of -o json"
_PERMISSIONS = (
    "Give the credentials write access to Self-hosted runners (an organization) or Administration "
    "(a repository), or the scope manage_runners:enterprise"
)
_NO_JOBS = "No job would run"
_PASSING_TROUBLE = (Cause.UNAVAILABLE, Cause.RATE_LIMITED)


GITHUB = Checklist[Trial]()


@GITHUB.check("credentials", cost=_NO_JOBS, fix="Correct what the message names")
def _credentials(trial: Trial) -> Finding:
    cache = trial.client.service.token_cache()
    config, reader = cache.config, cache.reader
    credential = reader.credential()
    reader.network()
    if isinstance(credential, App):
        kind = f"the key of App {credential.id}, installation {credential.installation_id}"
    else:
        kind = "a personal access token"
        trial.secrets.add(credential.token)
    return Finding(Status.PASS, f"{reader.name} holds {kind}, for {config.host}")


@GITHUB.check(
    "token-chain",
    needs="credentials",
    cost=_NO_JOBS,
    fix=f"Renew credentials that have expired. {_PERMISSIONS}",
)
def _token_chain(trial: Trial) -> Finding:
    try:
        trial.client.check_credentials()
    except CallFailed as failed:
        if "CERTIFICATE_VERIFY_FAILED" not in str(failed):
            raise
        fix = "Give the server's authority: in githubServerTLS for a scale set, in --ca-file for a URL"
        return Finding(Status.FAIL, str(failed), fix=fix)
    return Finding(Status.PASS, "got a registration token, and with it a token of the Actions service")


@GITHUB.check(
    "runner-group",
    needs="token-chain",
    cost="The scale set would not register, so no job would run",
    fix="Create the group at GitHub, or correct runnerGroup or --runner-group",
)
def _runner_group(trial: Trial) -> Finding:
    if not trial.group_name:
        return Finding(Status.SKIP, "none is named, so the default group is used")
    trial.group = trial.client.find_group(trial.group_name)
    return Finding(Status.PASS, f"{trial.group.name} exists, with id {trial.group.id}")


@GITHUB.check(
    "public-repositories",
    needs="runner-group",
    cost="Jobs of public repositories stay queued, and no error says why",
    fix='If they should run here, tick "Allow public repositories" under Settings > Actions > Runner groups',
)
def _public_repositories(trial: Trial) -> Finding:
    service = trial.client.service
    if service.token_cache().config.repository:
        return Finding(Status.SKIP, "a repository's own runners have no group that could refuse it")
    try:
        admits = admits_public_repositories(service, trial.group.id)
    except CallFailed as failed:
        return Finding(Status.SKIP, f"GitHub does not say: {failed}")
    if admits:
        return Finding(Status.PASS, f"the group {trial.group.name} admits public repositories")
    return Finding(Status.WARN, f"the group {trial.group.name} admits no public repository")


@GITHUB.check("permissions", needs="runner-group", cost=_NO_JOBS, fix=_PERMISSIONS)
def _permissions(trial: Trial) -> Finding:
    client, throwaway = trial.client, trial.throwaway
    # As the controller does first. It also shows that a create whose answer is lost could be found.
    if client.find_scale_set(trial.group.id, throwaway.name):
        return Finding(Status.FAIL, f"GitHub has a scale set {throwaway.name} already", fix=_REPORT)
    created = throwaway.create(trial.group.id, (throwaway.label("a"),))
    if not throwaway.id:
        return Finding(Status.FAIL, f"asked to create {throwaway.name}, got {created.name!r}", fix=_REPORT)
    if not throwaway.soon(lambda: client.find_scale_set(trial.group.id, throwaway.name)):
        return Finding(Status.FAIL, "the new scale set is not found by its name", fix=_REPORT)
    client.get_scale_set(throwaway.id)
    return Finding(Status.PASS, f"created scale set {throwaway.id}, and found it by name and by id")


@GITHUB.check(
    "labels",
    needs="permissions",
    cost="Jobs that ask for one of runnerScaleSetLabels stay queued",
    fix="Put only the scale set's name in runs-on, or upgrade GitHub Enterprise Server to 3.21",
)
def _labels(trial: Trial) -> Finding:
    if _has_label(trial, "a"):
        return Finding(Status.PASS, "a label given at creation is kept")
    return Finding(Status.FAIL if trial.uses_labels else Status.WARN, "a label given at creation is dropped")


@GITHUB.check(
    "label-change",
    needs="permissions",
    cost="A later edit of runnerScaleSetLabels has no effect, and a LabelsIgnored Event says so",
    fix="After such an edit, register the scale set afresh, as that Event describes",
)
def _label_change(trial: Trial) -> Finding:
    throwaway = trial.throwaway
    try:
        trial.client.update_scale_set(throwaway.id, labels=(throwaway.name, throwaway.label("b")))
    except CallFailed as failed:
        if failed.cause is not Cause.INVALID:
            cost = "Edits of a scale set's labels, name or group would not reach GitHub"
            return Finding(Status.FAIL, str(failed), cost, _REPORT)
        return Finding(Status.WARN, str(failed))
    if _has_label(trial, "b"):
        return Finding(Status.PASS, "an update changes the labels")
    return Finding(Status.WARN, "an update leaves the labels as they were")


def _has_label(trial: Trial, suffix: str) -> bool:
    labels = trial.client.get_scale_set(trial.throwaway.id).labels
    return trial.throwaway.label(suffix) in map(str.casefold, labels)


@GITHUB.check("session", needs="permissions", cost="arcfold would hear of no job", fix=_REPORT)
def _session(trial: Trial) -> Finding:
    trial.hold(trial.throwaway.open_session(trial.client))
    if trial.session.statistics is None:
        return Finding(Status.FAIL, "the session came without statistics, by which arcfold scales")
    return Finding(Status.PASS, "opened a session, which came with statistics")


@GITHUB.check(
    "capacity-0",
    needs="session",
    cost="A paused scale set would lose its session, or take jobs that it does not run",
    fix=_REPORT,
)
def _capacity_zero(trial: Trial) -> Finding:
    try:
        message = trial.poll(trial.client, trial.poll_time_s)
    except CallFailed as failed:
        if failed.cause is Cause.INVALID:
            raise
        fix = "Check that no proxy or firewall refuses or cuts long polls, then run this again"
        return Finding(Status.FAIL, str(failed), "arcfold would hear of no job", fix)
    assigned = message and message.statistics and message.statistics.assigned
    if assigned or (message and any(job.type == "JobAssigned" for job in message.jobs)):
        return Finding(Status.FAIL, "GitHub reports assigned jobs at capacity 0")
    return Finding(Status.PASS, "a poll at capacity 0 was not refused, and brought no job")


@GITHUB.check(
    "session-refresh",
    needs="session",
    cost="The session would be lost about once an hour, when its token expires, and jobs would wait",
    fix=_REPORT,
)
def _session_refresh(trial: Trial) -> Finding:
    trial.hold(trial.client.refresh_session(trial.throwaway.id, trial.session.id))
    trial.throwaway.session_id = trial.session.id
    return Finding(Status.PASS, "the session's token was renewed")


@GITHUB.check(
    "session-resumption",
    needs="session-refresh",
    cost="After a crash of the listener, new jobs wait about 90 s, until GitHub gives the old session up",
    fix="None is needed: arcfold then opens a new session",
)
def _session_resumption(trial: Trial) -> Finding:
    other, own = trial.other_client, trial.session
    try:
        other.check_credentials()
    except CallFailed as failed:
        return Finding(Status.FAIL, str(failed), "A second process could not sign in", _REPORT)
    try:
        trial.hold(other.refresh_session(trial.throwaway.id, own.id))
        trial.throwaway.session_id = trial.session.id
    except CallFailed as failed:
        if failed.cause in _PASSING_TROUBLE and not 400 <= failed.failure.status < 429:
            raise
        return Finding(Status.WARN, f"another client may not resume it: {failed}")
    try:
        trial.poll(other, min(trial.poll_time_s, 1.0))
    except CallFailed as failed:
        return Finding(Status.WARN, f"another client resumed it, but: {failed}")
    return Finding(Status.PASS, "another client resumed the session by its id, and polled")


@GITHUB.check(
    "session-conflict",
    needs="session",
    cost="Duplicates would take each other's session, and uninstalling one would harm the other",
    fix="Give each scale set of a runner group a name of its own, across all clusters",
)
def _session_conflict(trial: Trial) -> Finding:
    try:
        trial.hold(trial.throwaway.open_session(trial.other_client))
    except CallFailed as failed:
        if failed.cause is not Cause.SESSION_CONFLICT:
            raise
        return Finding(Status.PASS, "a second session is refused while the first is open")
    return Finding(Status.WARN, "a second session was opened while the first was open")


@GITHUB.check(
    "open-offers",
    needs="permissions",
    cost="On GitHub Enterprise Server, a job that is offered during a pause or a restart may stay queued",
    fix="Run such a job again. Where GitHub assigns jobs by itself, as github.com does, none is needed",
)
def _open_offers(trial: Trial) -> Finding:
    # The queue's own method takes a 404 for an empty list.
    service, path = trial.client.service, f"{SCALE_SETS}/{trial.throwaway.id}/acquirablejobs"
    reply = service.as_admin(service.begin("list the jobs on offer"), "GET", path)
    if reply.status == 404:
        return Finding(Status.SKIP, "this server lists no offers, which matters only if it makes some")
    if not reply.ok:
        return Finding(Status.WARN, str(reply.error()))
    return Finding(Status.PASS, "the jobs on offer can be listed")


@GITHUB.check("registration", needs="permissions", cost="No runner would start", fix=_REPORT)
def _registration(trial: Trial) -> Finding:
    config = trial.throwaway.register_runner()
    trial.secrets.add(config.encoded)
    name = trial.throwaway.runner_name
    if config.runner.name.casefold() != name:  # any other id may be somebody's runner
        return Finding(Status.FAIL, f"asked to register {name}, got {config.runner.name!r}")
    trial.runner_id = config.runner.id
    if not trial.throwaway.soon(lambda: trial.client.find_runner(name)):
        cost = "A registration whose answer is lost could not be removed"
        return Finding(Status.FAIL, "the new runner is not found by its name", cost)
    return Finding(Status.PASS, f"registered runner {trial.runner_id}, and found it by name")


@GITHUB.check(
    "runner-status",
    needs="registration",
    cost="Idle runners that have lost their connection are not found by their status, so jobs wait longer",
    fix="Watch for the reason JobsNotStarting, and report this with the output of -o json",
)
def _runner_status(trial: Trial) -> Finding:
    runner = trial.client.get_runner(trial.runner_id)
    if runner is None:
        cost = "Live runners would be taken for removed, and their pods deleted"
        return Finding(Status.FAIL, "GitHub says that the new runner does not exist", cost, _REPORT)
    if runner.online is None:
        return Finding(Status.WARN, "a runner is read as neither online nor offline")
    if runner.online or runner.busy:
        state = "busy" if runner.busy else "online"
        return Finding(Status.WARN, f"a runner that never connected is read as {state}")
    return Finding(Status.PASS, "a runner that never connected is read as offline")


@GITHUB.check(
    "runner-removal",
    needs="registration",
    cost="Idle runners would stay, since a live pod is deleted only once GitHub has removed its runner",
    fix=_REPORT,
)
def _runner_removal(trial: Trial) -> Finding:
    trial.client.remove_runner(trial.runner_id)
    if not trial.throwaway.soon(lambda: trial.client.get_runner(trial.runner_id) is None):
        cost = "A runner could take a job while its pod is being deleted"
        return Finding(Status.FAIL, "GitHub confirmed the removal, and still has the runner", cost)
    trial.throwaway.has_runner = False
    return Finding(Status.PASS, "removed the runner, and GitHub says that it is gone")


@GITHUB.check(
    "session-closing",
    needs="session",
    cost="After each restart of the listener, new jobs would wait about 90 s",
    fix=_REPORT,
)
def _session_closing(trial: Trial) -> Finding:
    trial.throwaway.close_session()
    try:
        trial.hold(trial.throwaway.open_session(trial.client))
    except CallFailed as failed:
        if failed.cause is not Cause.SESSION_CONFLICT:
            raise
        return Finding(Status.WARN, str(failed), fix="None is needed: arcfold tries until it gets a session")
    return Finding(Status.PASS, "closed the session, and opened the next at once")


@GITHUB.check(
    "message-ids",
    needs="session-closing",
    cost="Ids repeat in a scale set's log. No job is lost, since each session is read from its start",
    fix="None is needed",
)
def _message_ids(trial: Trial) -> Finding:
    earlier = trial.last_message_id
    if not trial.throwaway.session_id:
        return Finding(Status.SKIP, "no second session could be opened")
    if not earlier or not (message := trial.poll(trial.client, trial.poll_time_s)):
        return Finding(
            Status.SKIP, "it takes a message in each of two sessions, and an idle set may get none"
        )
    if message.id <= earlier:
        return Finding(Status.WARN, f"the next session's first id is {message.id}, after {earlier}")
    return Finding(Status.PASS, f"ids rise across sessions: {earlier}, then {message.id}")


@GITHUB.check(
    "deletion",
    needs="permissions",
    cost="Uninstalling a scale set would not finish",
    fix=_REPORT,
)
def _deletion(trial: Trial) -> Finding:
    """With the session open, which is how the controller keeps other clients out meanwhile."""

    def is_gone() -> bool:
        try:
            trial.client.get_scale_set(trial.throwaway.id)
        except CallFailed as failed:
            if failed.cause is not Cause.SCALE_SET_GONE:
                raise
            return True
        return False

    trial.client.delete_scale_set(trial.throwaway.id)
    cost = "A scale set that GitHub has lost would not be registered again"
    try:
        if not trial.throwaway.soon(is_gone):
            return Finding(Status.FAIL, "GitHub confirmed the deletion, and still has the scale set", cost)
    except CallFailed as failed:
        return Finding(Status.FAIL, str(failed), cost)
    trial.throwaway.was_deleted()
    return Finding(Status.PASS, "deleted the scale set, and GitHub says that it is gone")
