"""pytest runs every test: those in Python, and each case of the GoogleTest binaries."""

from pathlib import Path

import pytest
from support.build import SOURCE, Build


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--build", type=Path, default=SOURCE / "build/release", help="tree to test")
    parser.addoption("--long", action="store_true", help="also run the tests marked long")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("long"):
        long = [item for item in items if item.get_closest_marker("long")]
        config.hook.pytest_deselected(items=long)
        items[:] = [item for item in items if item not in long]


@pytest.fixture(scope="session")
def build(pytestconfig: pytest.Config) -> Build:
    return Build(pytestconfig.getoption("build").resolve())
