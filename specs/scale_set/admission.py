"""Which spec a set serves: its own once that is known to be good, and until then its last good one."""

from events.commands import CheckAccess, RecordEvent
from events.notes import AcceptedSpec, AcceptSpec
from events.objects import Meta, SetSpec
from specs.fold.calls import Effects, awaiting_answer, retry_time, succeeded
from specs.fold.views import View, present
from specs.kube import names
from specs.kube.parse import LISTENER_EXTRAS
from specs.listener.queries import live_listeners
from specs.scale_set.options import annotation
from specs.scale_set.phases import ADMISSION
from specs.scale_set.phases import AdmissionPhase as P
from specs.scale_set.validation import spec_problem, unsupported_version
from statemachine import Machine, Phase, at, go, stay


def version_is_unsupported(v: View) -> bool:
    return unsupported_version(v.set) != ""


def spec_is_invalid(v: View) -> bool:
    return spec_problem(v.set.spec) != ""


def templates_are_known(v: View) -> bool:
    """A command's answer can show an edit before the watch has brought its template."""
    spec = v.set.spec
    digests = (spec.template.digest, spec.listener_extras, spec.fallback.digest)
    return all(digest in v.state.templates for digest in digests if digest)


def access_was_checked(v: View) -> bool:
    accepted, spec = v.state.accepted, v.set.spec
    if not accepted or accepted.spec.access != spec.access:
        return False
    return spec.group.lower() in ("", accepted.spec.group.lower())


def spec_differs(v: View) -> bool:
    return v.state.accepted != _as_accepted(v)


def check_is_obsolete(v: View) -> bool:
    return v.track.request != _check(v) or version_is_unsupported(v) or spec_is_invalid(v)


def children_have_a_spec(v: View) -> bool:
    current = v.picture.current
    return not v.state.accepted and current is not None and current.spec.template.digest in v.state.templates


def accept_spec(v: View) -> Effects:
    yield AcceptSpec(_as_accepted(v))
    extras, accepted = v.set.spec.listener_extras, v.state.accepted
    if v.set.spec.template.restarts and not _restarts_were_reported(v):
        message = (
            "Runner pods get restartPolicy: Never, although the template asks for restarts: a runner's "
            "registration works only once. Remove restartPolicy from the template."
        )
        yield RecordEvent(v.set.ref, "RestartPolicyIgnored", message)
    if extras and (not accepted or accepted.spec.listener_extras != extras):
        given = v.state.templates[extras]
        if unused := [
            ours for ours, theirs in LISTENER_EXTRAS.items() if theirs in given and theirs != "metrics"
        ]:
            message = (
                f"No effect: {', '.join(unused)}. Listeners are sessions in arcfold's own pods, not pods."
            )
            yield RecordEvent(v.set.ref, "ListenerFieldsIgnored", message)


def read_spec_from_children(v: View) -> Effects:
    """After a loss of the log, the runner set and the listener are all that is left of the last good spec."""
    current = present(v.picture.current)
    listener = next((each.spec for each in live_listeners(v.state)), None)
    spec = SetSpec(
        access=current.spec.access,
        template=current.spec.template,
        group=annotation(v.state, names.GROUP_NAME),
        scale_set_name=annotation(v.state, names.SCALE_SET_NAME),
        scale_set_labels=v.set.spec.scale_set_labels,
        min_runners=listener.min_runners if listener else 0,
        max_runners=listener.max_runners if listener else v.set.spec.max_runners,
        listener_extras=listener.extras if listener else "",
        runner_meta=current.runner_meta,
        secret_meta=current.spec.secret_meta,
    )
    yield AcceptSpec(AcceptedSpec(spec))


def check_access(v: View) -> Effects:
    yield _check(v)


def _restarts_were_reported(v: View) -> bool:
    return v.state.accepted is not None and v.state.accepted.spec.template.restarts


def _check(v: View) -> CheckAccess:
    return CheckAccess(v.set.spec.access, v.set.spec.group)


def _as_accepted(v: View) -> AcceptedSpec:
    return AcceptedSpec(v.set.spec, v.set.generation, Meta(v.set.meta.labels))


ADMISSION_MACHINE = Machine[View](
    ADMISSION,
    "Accepts a spec, or holds it back while the last good one goes on serving.",
    Phase(
        P.REVIEWING,
        "The spec is new, or was edited.",
        stay(when=children_have_a_spec, do=read_spec_from_children),
        go(P.UNSUPPORTED, when=version_is_unsupported),
        go(P.INVALID, when=spec_is_invalid),
        go(P.CHECKING, unless=access_was_checked),
        go(P.ACCEPTED, when=templates_are_known, do=accept_spec),
        waits_for="the watch to bring the edited template",
    ),
    Phase(
        P.UNSUPPORTED,
        "The chart's version is outside the served range.",
        go(P.REVIEWING, unless=version_is_unsupported),
        waits_for="a chart version that is served; Ready says UnsupportedVersion",
    ),
    Phase(
        P.INVALID,
        "The spec cannot work as it is written.",
        go(P.REVIEWING, unless=spec_is_invalid),
        waits_for="an edit; Ready says InvalidSpec",
    ),
    Phase(
        P.CHECKING,
        "New credentials, or a new group, are tried at GitHub.",
        go(P.REVIEWING, when=check_is_obsolete),
        go(P.ACCEPTED, when=(succeeded, templates_are_known), do=accept_spec),
        at(retry_time, go=P.CHECKING),
        call=check_access,
    ),
    Phase(
        P.ACCEPTED,
        "The set serves its own spec.",
        go(P.REVIEWING, when=spec_differs),
        waits_for="an edit",
    ),
    awaiting=awaiting_answer,
)
