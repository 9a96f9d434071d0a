import os

import click
import pytest
from click.testing import CliRunner

from arcfold import __version__, settings
from events.settings import TRACKING_PREFIXES, Deadlines, Settings
from workers.process.config import Config


@click.command()
@settings.with_settings(settings.CONTROLLER_SETTINGS)
def configure(**values):
    return settings.build_config(values)


@pytest.fixture(autouse=True)
def pod_namespace(monkeypatch, tmp_path):
    for setting in settings.CONTROLLER_SETTINGS:
        monkeypatch.delenv(setting.variable, raising=False)
    monkeypatch.setattr(settings, "POD_NAMESPACE_FILE", tmp_path / "namespace")
    return tmp_path / "namespace"


def config(*arguments, **variables):
    result = CliRunner().invoke(
        configure, arguments, env=variables, standalone_mode=False, catch_exceptions=False
    )
    return result.return_value


def test_nothing_given_means_the_defaults():
    assert config() == Config(
        "",
        Settings(
            version=__version__, pod_create_timeout=34, start_lag=6, handover_delay=10, adaptive_capacity=True
        ),
    )


@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_variable_is_unset(blank):
    assert config(**{setting.variable: blank for setting in settings.CONTROLLER_SETTINGS}) == config()


def test_a_blank_kubeconfig_is_not_left_for_the_cluster_client(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", " ")
    config()
    assert "KUBECONFIG" not in os.environ


def test_variables_set_everything_and_may_have_stray_whitespace():
    given = config(
        REDIS_URL="redis://:pass@cache:6380/1\n",
        ARCFOLD_NAMESPACE=" control ",
        ARCFOLD_WATCH_SINGLE_NAMESPACE="ci\r\n",
        ARCFOLD_ON_VERSION_MISMATCH="Delete",
        ARCFOLD_EXCLUDE_LABEL_PROPAGATION_PREFIX="a.example/, b.example/",
        ARCFOLD_POD_CREATE_TIMEOUT="30s",
        ARCFOLD_LEASE="1500ms",
        ARCFOLD_RETENTION="7d",
        ARCFOLD_RETENTION_SIZE="1.5GiB",
        ARCFOLD_API_QPS="50",
        ARCFOLD_START_TIMEOUT="1h30m",
        ARCFOLD_CANARY_INTERVAL="0",
    )
    prefixes = (*TRACKING_PREFIXES, "a.example/", "b.example/")
    deadlines = Deadlines(start_timeout=5400, canary_interval=0)
    expected = Settings("control", __version__, True, prefixes, 30, deadlines, 6, 10, True)
    assert given == Config("redis://:pass@cache:6380/1", expected, "ci", 1.5, 7 * 86400, 3 * 2**29, 50)


@pytest.mark.parametrize(
    ("given", "address"),
    [(":8080", ":8080"), ("127.0.0.1:9", "127.0.0.1:9"), ("[::1]:80", "[::1]:80"), ("0", ""), ("", "")],
)
def test_an_address_is_kept_as_given_and_0_is_off(given, address):
    both = config(f"--metrics-addr={given}", ARCFOLD_HEALTH_PROBE_BIND_ADDRESS=given)
    assert (both.metrics_addr, both.health_addr) == (address, address)


def test_the_names_of_arc_set_the_same_things():
    given = config(
        "--k8s-client-rate-limiter-qps=20", "--watch-namespace=ci", CONTROLLER_MANAGER_POD_NAMESPACE="home"
    )
    assert (given.api_qps, given.watch_namespace, given.settings.namespace) == (20, "ci", "home")


def test_a_flag_wins_over_its_variable():
    assert config("--lease", "2s", ARCFOLD_LEASE="9s").lease_s == 2


def test_the_namespace_defaults_to_the_pods_own_unless_a_kubeconfig_points_elsewhere(pod_namespace):
    pod_namespace.write_text("here\n")
    assert config().settings.namespace == "here"
    assert config("--kubeconfig", "other").settings.namespace == "arc-systems"


@pytest.mark.parametrize(
    ("variable", "value", "fix"),
    [
        ("ARCFOLD_LEASE", "4", "like 45s"),
        ("ARCFOLD_START_TIMEOUT", "0", "cannot be 0"),
        ("ARCFOLD_RETENTION_SIZE", "lots", "like 256Mi"),
        ("ARCFOLD_RETENTION_SIZE", "256", "like 256Mi"),
        ("ARCFOLD_API_QPS", "nan", "0 for no limit"),
        ("ARCFOLD_API_QPS", "-1", "0 for no limit"),
        ("ARCFOLD_WATCH_SINGLE_NAMESPACE", "a,b", "one name"),
        ("ARCFOLD_METRICS_ADDR", "8080", "like :8080"),
        ("ARCFOLD_HEALTH_PROBE_BIND_ADDRESS", ":80800", "like :8080"),
        ("ARCFOLD_LOG_FORMAT", "xml", "text, json"),
        ("REDIS_URL", ":hunter2@cache:6379", "like redis://"),
        ("REDIS_URL", "redis://:hunter2/x@cache:6379", "percent-encode"),
    ],
)
def test_a_bad_value_names_its_variable_and_the_fix(variable, value, fix):
    with pytest.raises(click.BadParameter) as raised:
        config(**{variable: value})
    message = raised.value.format_message()
    assert variable in message
    assert fix in message
    assert "hunter2" not in message
