"""Includes point only downwards. The build holds that for top folders; this is for those within."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

from support.build import SOURCE


def uses(top: str) -> dict[str, set[str]]:
    """For `top` and each folder in it, the others that it includes. A main() may use any."""
    found: dict[str, set[str]] = {}
    for file in (SOURCE / top).rglob("*.[ch]pp"):
        if file.name != "main.cpp":
            own = str(file.parent.relative_to(SOURCE))
            headers = re.findall(rf'^#include "({top}/.*)"', file.read_text(), re.MULTILINE)
            found.setdefault(own, set()).update({str(Path(h).parent) for h in headers} - {own})
    return found


def test_no_btl_uses_another() -> None:
    btls = uses("btl")
    assert btls.pop("btl") == set()
    assert btls and all(used == {"btl"} for used in btls.values()), btls


def test_the_launchers_folders_form_no_cycle() -> None:
    order = list(TopologicalSorter(uses("launcher")).static_order())  # Raises for a cycle.
    assert (order[0], order[-1]) == ("launcher", "launcher/head")
