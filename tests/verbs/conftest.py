from collections.abc import Iterator

import pytest
from support.guest import Guest


@pytest.fixture
def second_device(guest: Guest) -> Iterator[None]:
    """Gives the guest rxe1, in a subnet of its own."""
    guest.shell("""
        ip link add eth1 mtu 9000 type dummy
        ip addr add 198.18.1.1/24 dev eth1
        ip link set eth1 up
        rdma link add rxe1 type rxe netdev eth1
        until grep -qs ffff /sys/class/infiniband/rxe1/ports/1/gids/1; do sleep 0.1; done
    """)
    yield
    guest.shell("rdma link delete rxe1; ip link delete eth1")
