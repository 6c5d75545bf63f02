"""pytest runs every test: those in Python, and each case of the GoogleTest binaries."""

from pathlib import Path

import pytest
from support.build import SOURCE, Build


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--build", type=Path, default=SOURCE / "build/release", help="tree to test")


@pytest.fixture(scope="session")
def build(pytestconfig: pytest.Config) -> Build:
    return Build(pytestconfig.getoption("build").resolve())
