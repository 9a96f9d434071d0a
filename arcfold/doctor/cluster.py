"""The checks on the cluster. They store nothing."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from arcfold.doctor import rights
from arcfold.doctor.checks import Checklist, Finding, Status
from arcfold.doctor.rights import Account
from arcfold.errors import BadInput
from arcfold.explain.target import Target
from arcfold.report.words import some
from arcfold.settings import controller_namespace
from events.failures import CallFailed, Cause
from events.objects import Kind, SetObject
from specs.kube import names
from specs.kube.parse import observe
from workers.kube import Cluster
from workers.kube.config import find_kubeconfig
from workers.kube.transport import Transport
from workers.process import preflight


class Installation:
    """A cluster, with what can be learned there of the controller and of one scale set."""

    def __init__(self, settings: Mapping[str, Any], target: Target | None) -> None:
        """Raises `ClusterError` if no cluster is configured, and `BadInput` if it lacks the scale set."""
        self.transport = Transport(find_kubeconfig(settings["kubeconfig"]), 1, 0.0, settings["timeout"])
        self.cluster = Cluster(self.transport)
        self.watched: str = settings["watch_single_namespace"] or ""
        self.set_namespace = (target and target.namespace) or ""
        self.missing_kinds: list[str] = []
        self.scale_set: SetObject | None = None
        self.account: Account | None = None  # the controller's
        self.failure: CallFailed | None = None
        try:
            self.missing_kinds = self.cluster.missing_kinds()
            if target and Kind.SET not in self.missing_kinds:
                self.scale_set = self._read(target)
                self.account = self._manager_of(self.scale_set)
        except CallFailed as failed:
            self.failure = failed
        self.home: str = settings["namespace"] or (
            self.account.namespace if self.account else controller_namespace(settings)
        )

    def close(self) -> None:
        self.cluster.close()

    def reviewed_account(self) -> Account | None:
        """The controller's if we may ask about it. None is our own."""
        return self.account if self.account and rights.may_ask_about_others(self.transport) else None

    def _read(self, target: Target) -> SetObject:
        raw = self.cluster.find(Kind.SET, self.set_namespace, target.name)
        if raw is None:
            raise BadInput(
                f"there is no scale set {target}: `arcfold status` lists them "
                f"(using {self.cluster.destination})"
            )
        found, _ = observe(Kind.SET, raw)
        assert isinstance(found, SetObject)
        if found.spec.unreadable:  # going on would leave out its proxy or its authority
            raise CallFailed(Cause.INVALID, f"the spec of {target} is not valid: {found.spec.unreadable}")
        return found

    def _manager_of(self, scale_set: SetObject) -> Account | None:
        """The scale-set chart grants its rights to the controller's account, and so names it."""
        with suppress(CallFailed):
            name = scale_set.meta.annotations.get(names.MANAGER_BINDING, "")
            binding = self.cluster.get("RoleBinding", scale_set.namespace, name)
            for subject in binding.get("subjects") or ():
                if subject["kind"] == "ServiceAccount":
                    return Account(subject.get("namespace") or scale_set.namespace, subject["name"])
        return None


CLUSTER = Checklist[Installation]()


@CLUSTER.check(
    "cluster",
    cost="The controller would not start",
    fix="Use a kubeconfig that reaches the cluster and may read the scale set",
)
def _cluster(site: Installation) -> Finding:
    if site.failure:
        return Finding(Status.FAIL, f"{site.failure} (using {site.cluster.destination})")
    if site.set_namespace and site.watched not in ("", site.set_namespace):
        detail = f"the controller watches only {site.watched}, and the scale set is in {site.set_namespace}"
        return Finding(
            Status.FAIL, detail, "The scale set would be ignored", "Correct --watch-single-namespace"
        )
    return Finding(Status.PASS, f"reached {site.cluster.destination}")


@CLUSTER.check(
    "crds", needs="cluster", cost="The controller would not start", fix=f"Run `{preflight.INSTALL_CRDS}`"
)
def _crds(site: Installation) -> Finding:
    if site.missing_kinds:
        return Finding(Status.FAIL, f"the cluster has no CRD of {', '.join(site.missing_kinds)}")
    if not rights.may_create_listeners(site.transport, site.home):
        return Finding(
            Status.SKIP, f"all four exist, but to try their fields takes the right to create in {site.home}"
        )
    try:
        preflight.check_fields_are_kept(site.transport, site.home)
    except preflight.StartupProblem as problem:
        detail, _, fix = str(problem).partition(": ")
        return Finding(Status.FAIL, detail, fix=fix[:1].upper() + fix[1:])
    return Finding(Status.PASS, "all four exist, and drop no field in a dry run")


@CLUSTER.check(
    "rights",
    needs="cluster",
    cost="The controller would not start, or could not start and remove runners",
    fix=(
        "Install arcfold's chart and the scale set's with their RBAC objects; "
        "and give --namespace and --watch-single-namespace as the controller has them"
    ),
)
def _rights(site: Installation) -> Finding:
    needed = rights.required(site.home, site.watched, site.set_namespace)
    try:
        account = site.reviewed_account()
        lacking = [str(each) for each in needed if not rights.is_allowed(site.transport, each, account)]
    except CallFailed as failed:
        if failed.cause is not Cause.FORBIDDEN:
            raise
        return Finding(Status.SKIP, str(failed))
    if not lacking and site.scale_set and not site.account and rights.may_ask_about_others(site.transport):
        # An administrator has every right, which says nothing of the controller's.
        return Finding(Status.WARN, "no RoleBinding of the scale set's chart names the controller's account")
    if not lacking:
        return Finding(Status.PASS, f"{_who(account)} has the {len(needed)} rights that the controller needs")
    hint = "" if account else "; if it is not the controller's, run this in the controller's pod"
    return Finding(Status.FAIL, f"{_who(account)} may not {some(lacking)}{hint}")


@CLUSTER.check(
    "optional-rights",
    needs="rights",
    cost="Jobs run, without what each adds: Events, failed runners' output, or protection from drains",
    fix="Turn on those that you want under rbac.optional, in the values of arcfold's chart",
)
def _optional_rights(site: Installation) -> Finding:
    if not site.set_namespace:
        return Finding(Status.SKIP, "they are granted beside a scale set, and none is named")
    try:
        account = site.reviewed_account()
        lacking = [
            name
            for name, rule in rights.OPTIONAL.items()
            if not all(
                rights.is_allowed(site.transport, each, account)
                for each in rights.rights([rule], site.set_namespace)
            )
        ]
    except CallFailed as failed:
        return Finding(Status.SKIP, str(failed))
    if lacking:
        return Finding(Status.WARN, f"in {site.set_namespace}, {_who(account)} lacks {', '.join(lacking)}")
    return Finding(Status.PASS, f"in {site.set_namespace}, {_who(account)} has them all")


def _who(account: Account | None) -> str:
    return f"ServiceAccount {account.namespace}/{account.name}" if account else "this account"
