import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from harness.postgres import Cluster, programs
from harness.server import SHARED, Server
from support.retail import play_retail

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A developer's own settings must not reach the servers that tests start.
for name in [name for name in os.environ if name.startswith(("SEALBOOK_", "OPENAI_"))]:
    del os.environ[name]


def pytest_addoption(parser):
    parser.addoption(
        "--postgres", action="store_true", help="put `server` and `own_server` on PostgreSQL"
    )


@pytest.fixture(scope="session")
def cluster():
    """Shared, so a test that stops it must start it again."""
    if not programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "PostgreSQL's initdb is not installed"
        )
    with Cluster() as running:
        yield running


def _chosen_database(request):
    if request.config.getoption("--postgres"):
        return request.getfixturevalue("cluster").new_database()
    return None


@pytest.fixture(scope="module")
def server(tmp_path_factory, request):
    """Shared within a file, so a test must not count on ids, on whole lists, or on stopping it."""
    data = tmp_path_factory.mktemp("shared") / "data"
    with Server(data, "--empty", database=_chosen_database(request)) as running:
        yield running


@pytest.fixture
def own_server(tmp_path, request):
    with Server(tmp_path / "data", "--empty", database=_chosen_database(request)) as running:
        yield running


@pytest.fixture(scope="session")
def retail_data():
    if not (SHARED / "tau-retail").is_dir():
        pytest.skip("the τ-bench data is not in ../shared/tau-retail")
    return SHARED / "tau-retail"


@pytest.fixture(scope="session")
def retail(retail_data, tmp_path_factory):
    """A running server, and the episodes that were played on it."""
    with Server(tmp_path_factory.mktemp("retail") / "data", "--empty") as running:
        yield running, play_retail(running, retail_data)


@pytest.fixture(scope="session")
def peers():
    """A Python with the third-party clients and readers, which are kept apart from the product."""
    python = Path(__file__).parents[1] / ".venv-peers" / "bin" / "python"
    if not python.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make peers` has not been run")
    return python
