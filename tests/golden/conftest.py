"""Fixtures that give each test a temporary copy of the golden store."""

import os
import time
from contextlib import chdir
from unittest import mock

import pytest
from click.testing import CliRunner

from agenttrace.cli import main
from tests.golden.exchanges import load_exchanges, start_provider
from tests.golden.project import GOLDEN_DIRECTORY, Project, copy_decompressed


@pytest.fixture(scope="package")
def shared_provider():
    with start_provider() as provider:
        yield provider


@pytest.fixture
def provider(shared_provider):
    shared_provider.pending.clear()
    shared_provider.request_count = 0
    return shared_provider


@pytest.fixture(scope="package")
def scenarios():
    return load_exchanges(GOLDEN_DIRECTORY / "exchanges.jsonl")


@pytest.fixture
def empty_project(tmp_path, provider):
    """A project without a store. The first command creates one, with a new key."""
    return Project(tmp_path, provider)


@pytest.fixture
def project(empty_project):
    copy_decompressed(GOLDEN_DIRECTORY / "store", empty_project.data_directory)
    return empty_project


@pytest.fixture
def cli(empty_project):
    """Runs a command in this process, which is much faster than `Project.run_command`, and returns click's result."""

    def invoke_command(*arguments, **variables):
        environment = empty_project.environment | variables
        try:
            with chdir(empty_project.directory), mock.patch.dict(os.environ, environment, clear=True):
                time.tzset()
                return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        finally:
            time.tzset()

    return invoke_command
