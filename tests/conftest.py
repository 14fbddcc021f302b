"""One real Elasticsearch and one set of real models serve the whole run, from a temporary home."""

import json
import os
import uuid
from pathlib import Path

import hypothesis
import pytest
from click.testing import CliRunner

from esstack import Stack
from esstack.cli import main
from esstack.index.local import LocalServer
from tests.support.proxy import Proxy

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("quick")

# Read before the fixture below hides every ESSTACK_ variable.
SHARED_DATA = os.environ.get("ESSTACK_TEST_DATA") and Path(os.environ["ESSTACK_TEST_DATA"]).absolute()
IMAGE = os.environ.get("ESSTACK_TEST_IMAGE")
KEPT_HOME = os.environ.get("ESSTACK_TEST_HOME")


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory):
    """ESSTACK_TEST_HOME names a folder to reuse, which spares compiling the models for every run."""
    return Path(KEPT_HOME) if KEPT_HOME else tmp_path_factory.mktemp("home")


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_settings(shared_home, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("ESSTACK_")]:
            patch.delenv(name)
        patch.setenv("ESSTACK_HOME", str(shared_home))
        patch.setenv("ESSTACK_DEVICE", "cpu")
        patch.chdir(tmp_path_factory.mktemp("work"))
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA:
        pytest.skip("ESSTACK_TEST_DATA does not name the folder of public judged data")
    assert SHARED_DATA.is_dir(), f"ESSTACK_TEST_DATA names {SHARED_DATA}, which is missing"
    return SHARED_DATA


@pytest.fixture(scope="session")
def local_endpoint(shared_home):
    with LocalServer(shared_home).borrowed() as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def cluster(request):
    """The settings that reach the test server: a container if ESSTACK_TEST_IMAGE is set, else the local one."""
    if IMAGE:
        from tests.support.containers import container

        with container(IMAGE) as url:
            yield {"url": url, "username": "elastic", "password": "unused"}
    else:
        endpoint = request.getfixturevalue("local_endpoint")
        yield {"url": endpoint.url, "username": endpoint.username, "password": endpoint.password}


@pytest.fixture(scope="session")
def stack(cluster):
    return Stack(**cluster)


@pytest.fixture(scope="session")
def stack_with(cluster, stack):
    """Makes a stack with other settings, which shares the loaded models."""

    def make(**settings):
        other = Stack(**cluster | settings)
        other.models = stack.models
        return other

    return make


@pytest.fixture(scope="session")
def demo(stack):
    """The name of an index that holds the bundled sample. Tests must not change it."""
    return stack.ingest("sample", index="demo").index


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture
def proxy(cluster):
    with Proxy(cluster["url"]) as proxy:
        yield proxy


@pytest.fixture
def proxied(stack_with, proxy):
    return stack_with(url=proxy.url, retries=2)


@pytest.fixture(scope="session")
def cluster_environment(cluster):
    return {f"ESSTACK_{key.upper()}": value for key, value in cluster.items()}


class Cli:
    def __init__(self, environment):
        self.environment = environment

    def __call__(self, *arguments, status=0):
        result = CliRunner(env=self.environment).invoke(
            main, list(map(str, arguments)), catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).stdout)


@pytest.fixture
def cli(cluster_environment):
    return Cli(cluster_environment)


@pytest.fixture
def offline_cli():
    """For commands that need no server."""
    return Cli({})
