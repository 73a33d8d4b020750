"""Selects the storage backend. With `--store=postgres`, every store opened in the test process uses PostgreSQL."""

from contextlib import closing

import pytest

from tests.support import postgres


def pytest_addoption(parser):
    parser.addoption("--store", choices=("sqlite", "postgres"), default="sqlite", help="the storage backend to test")


def pytest_configure(config):
    config.addinivalue_line("markers", "sqlite_only: requires SQLite's files, and is skipped with --store=postgres")
    if config.getoption("store") == "postgres":
        if not postgres.SERVER_URL:
            raise pytest.UsageError(f"--store=postgres {postgres.SKIP_REASON}")
        monkeypatch = pytest.MonkeyPatch()
        postgres.redirect_stores_to_postgres(monkeypatch)
        config.add_cleanup(monkeypatch.undo)


def pytest_runtest_setup(item):
    if item.get_closest_marker("sqlite_only") and item.config.getoption("store") == "postgres":
        pytest.skip("requires SQLite's files")


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("skipped", [])
    if skipped_count := sum(postgres.SKIP_REASON in str(report.longrepr) for report in reports):
        terminalreporter.write_line(f"Skipped {skipped_count} of the tests: each {postgres.SKIP_REASON}")


@pytest.fixture
def postgres_settings(tmp_path):
    """The settings of an empty PostgreSQL store."""
    return {
        "data": postgres.create_empty_store(),
        "secret_key": postgres.SECRET_KEY,
        "local_data": str(tmp_path / "local"),
    }


@pytest.fixture(params=["sqlite", "postgres"])
def store_settings(request, tmp_path):
    """The settings of an empty store, parametrized over both backends."""
    return (
        request.getfixturevalue("postgres_settings")
        if request.param == "postgres"
        else {"data": str(tmp_path / "data")}
    )


@pytest.fixture
def postgres_server():
    """A dedicated PostgreSQL server, which the test may crash or suspend."""
    with closing(postgres.PostgresServer()) as server:
        yield server
