"""Each case of each GoogleTest binary, as a test of its own."""

from pathlib import Path

import pytest
from support.build import run


def cases_of(binary: Path) -> list[str]:
    listing = run([binary, "--gtest_list_tests"])
    assert listing.returncode == 0, listing.stderr
    cases, suite = [], ""
    for line in listing.stdout.splitlines():
        if line.startswith("  "):
            cases.append(suite + line.split()[0])
        elif line:
            suite = line.split()[0]
    return cases


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    binaries = sorted(metafunc.config.getoption("build").glob("tests/*/*_test"))
    found = [pytest.param(each, case, id=case) for each in binaries for case in cases_of(each)]
    metafunc.parametrize(("binary", "case"), found)


@pytest.mark.sanitized
def test_unit(binary: Path, case: str) -> None:
    result = run([binary, f"--gtest_filter={case}"])
    assert result.returncode == 0, result.stdout + result.stderr
    assert "[  PASSED  ] 1 test" in result.stdout
