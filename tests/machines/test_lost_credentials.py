"""A deletion ends even when the credentials went first, and says what it leaves at GitHub."""

import pytest

from events.failures import Cause
from tests.machines.support import (
    assert_survives,
    delete,
    events,
    force_delete,
    land_job_on,
    lose_credentials,
    only,
    start_job,
)
from tests.world import NAMESPACE

PROXY = {"proxy": {"https": {"url": "http://proxy.example.invalid", "credentialSecretRef": "proxy"}}}


def test_a_cached_token_is_used_while_it_lasts(world):
    ci = world.serve(min_runners=1)
    ci.remove_secret()
    ci.delete()
    ci.until_gone(10)
    assert (ci.at_github, events(world, "ScaleSetOrphaned")) == (None, [])


def test_without_the_secret_the_deletion_ends_and_names_the_orphaned_id(make_world):
    world = make_world(further_rights=True)
    ci = world.serve(min_runners=3)
    lose_credentials(world, ci)
    ci.delete()
    ci.until_gone(30)
    stored = only(each for each in world.cluster.scan("Event") if each["reason"] == "ScaleSetOrphaned")
    assert (stored["type"], stored["metadata"]["namespace"]) == ("Warning", NAMESPACE)
    assert f"Scale set {ci.at_github.id} " in stored["message"]
    assert ci.secret_name in stored["message"]
    assert (len(events(world, "RunnerOrphaned")), ci.live_pods) == (3, [])


def test_the_event_goes_to_the_controllers_namespace_when_the_sets_is_terminating(make_world):
    world = make_world(further_rights=True)
    ci = world.serve()
    lose_credentials(world, ci)
    world.cluster.delete_namespace(NAMESPACE)
    ci.until_gone(30)
    assert "ScaleSetOrphaned" in [each["reason"] for each in world.cluster.scan("Event", "arc-systems")]


def test_a_missing_proxy_secret_counts_as_missing_credentials(world):
    about = {"namespace": NAMESPACE, "name": "proxy"}
    secret = {"kind": "Secret", "metadata": about, "stringData": {"username": "u", "password": "p"}}
    world.cluster.apply([secret])
    ci = world.serve(spec=PROXY)
    delete(world, secret)
    world.forget_tokens()
    ci.delete()
    ci.until_gone(30)
    assert "proxy" in only(events(world, "ScaleSetOrphaned")).message


def test_a_missing_vault_entry_counts_as_missing_credentials(world):
    world.vault["entry"] = f'{{"github_token": "{world.issue_token()}"}}'
    azure = {
        "url": "https://vault.example.invalid",
        "tenantId": "t",
        "clientId": "c",
        "certificatePath": "/c",
    }
    ci = world.serve(
        credentials="entry", spec={"vaultConfig": {"type": "azure_key_vault", "azureKeyVault": azure}}
    )
    world.vault.clear()
    world.forget_tokens()
    ci.delete()
    ci.until_gone(30)
    assert "entry" in only(events(world, "ScaleSetOrphaned")).message


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("get Secret", Cause.FORBIDDEN),
        ("get Secret", Cause.UNAVAILABLE),
        ("get Secret", Cause.RATE_LIMITED),
        ("github", Cause.UNAVAILABLE),
        ("github", Cause.RATE_LIMITED),
    ],
)
def test_what_may_pass_is_tried_again_and_shown(world, target, cause):
    ci = world.serve()
    world.forget_tokens()
    with world.fail(target, cause):
        ci.delete()
        world.run(150)
        assert (ci.ready.reason, "held up" in ci.ready.message) == ("Deleting", True)
    ci.until_gone(15)
    assert (ci.at_github, events(world, "ScaleSetOrphaned")) == (None, [])


def test_a_forbidden_secret_counts_as_missing_once_the_managers_binding_is_gone(world):
    ci = world.serve(min_runners=1)
    force_delete(world, world.cluster.peek("RoleBinding", NAMESPACE, "ci-gha-rs-manager"))
    world.forget_tokens()
    ci.delete()
    world.until(lambda: events(world, "ScaleSetOrphaned"), 30)
    assert "ci-gha-rs-manager is gone" in only(events(world, "ScaleSetOrphaned")).message


def test_rejected_credentials_are_given_up_after_a_bounded_time(world):
    ci = world.serve()
    world.revoke(ci.token)
    ci.delete()
    assert ci.until_gone(90) >= 60
    assert "Bad credentials" in only(events(world, "ScaleSetOrphaned")).message


def test_rejected_credentials_that_are_renewed_in_time_leave_no_orphan(world):
    ci = world.serve(min_runners=1)
    world.revoke(ci.token)
    ci.delete()
    world.run(30)
    ci.write_secret()
    ci.until_gone(30)
    assert ci.at_github is None


def test_a_busy_runner_is_left_until_its_pod_exits(world):
    ci = world.serve(min_runners=1)
    job = start_job(world, ci)
    lose_credentials(world, ci)
    ci.delete()
    world.run(30)
    assert ci.live_pods == [ci.pod_of(job)]
    assert_survives(world, ci, job, 600)
    ci.until_gone(30)


def test_a_job_that_starts_during_the_grace_is_left_alone(world):
    ci = world.serve(min_runners=1)
    world.settings.started_message_delay_s = 3
    job = only(ci.queue(duration_s=None))
    lose_credentials(world, ci)
    ci.delete()
    assert_survives(world, ci, job, 120)
    ci.until_gone(30)


def test_a_dead_runner_is_given_up_with_its_set(world):
    ci = world.serve(min_runners=1)
    lose_credentials(world, ci)
    world.kubelet.oom_kill(only(ci.pods))
    ci.until_ready("CredentialsMissing", 30)
    ci.delete()
    ci.until_gone(30)
    assert len(events(world, "RunnerOrphaned")) == 1


def test_a_set_that_cannot_be_deleted_keeps_no_other_from_its_jobs(world):
    stuck, healthy = world.serve("stuck", min_runners=1), world.serve("healthy")
    world.fail("github", of=stuck)
    stuck.delete()
    world.run(20)
    world.until_running(healthy.queue(), within=2)
    assert stuck.exists


def test_a_job_that_lands_at_the_end_of_the_grace_is_left_alone(world):
    ci = world.serve(min_runners=1)
    lose_credentials(world, ci)
    ci.delete()
    world.run(9.5)
    assert_survives(world, ci, land_job_on(world, only(ci.registrations)), 120)
    ci.until_gone(30)
