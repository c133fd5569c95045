"""The tools that make faults really make them."""

import errno
import os
import socket

import pytest
from harness import PATIENCE
from volume import BLOCK, MIB

pytestmark = pytest.mark.root


def test_a_power_cut_keeps_synced_writes_and_discards_the_others(cluster):
    volume = cluster.add_volume("disk", 16 * MIB)
    with (volume.path / "file").open("wb", buffering=0) as file:
        file.write(b"s" * BLOCK)
        os.fsync(file.fileno())
        file.write(b"u" * BLOCK)
    volume.cut_power()
    volume.restore_power()
    assert (volume.path / "file").read_bytes() == b"s" * BLOCK


def test_a_filled_volume_has_no_block_left(cluster):
    volume = cluster.add_volume("disk", 16 * MIB)
    volume.fill()
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        (volume.path / "file").write_bytes(bytes(2 * BLOCK))
    volume.unfill()
    assert (volume.path / "file").write_bytes(bytes(MIB)) == MIB


def listen(host):
    with host.entered():
        end = socket.socket(type=socket.SOCK_DGRAM)
    end.bind((host.host, 0))
    end.settimeout(PATIENCE)
    return end


def test_a_one_way_cut_drops_only_that_direction_until_it_is_healed(cluster):
    first, second = cluster.network.add_host(), cluster.network.add_host()
    with listen(first) as near, listen(second) as far:
        cluster.network.cut_one_way([first], [second])
        near.sendto(b"dropped", far.getsockname())
        far.sendto(b"backwards", near.getsockname())
        assert near.recv(100) == b"backwards"
        cluster.network.heal()
        near.sendto(b"healed", far.getsockname())
        assert far.recv(100) == b"healed"
