"""A folder that a later release has written is refused untouched, so that release still starts on it."""

import struct

import pytest


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def raise_version(path):
    """A sealed file has two copies, and a segment one header. Both have the version behind a magic."""
    data = bytearray(path.read_bytes())
    is_segment = path.suffix == ".segment"
    for start in [0] if is_segment else [0, len(data) // 2]:
        end = start + (44 if is_segment else 16 + struct.unpack_from(">I", data, start + 12)[0])
        struct.pack_into(">I", data, start + 8, 99)
        struct.pack_into(">I", data, end, crc32c(data[start:end]))
    path.write_bytes(data)


def own_files(folder):
    """RocksDB rewrites its lists of files whenever it is opened."""
    paths = (path for path in folder.rglob("*") if path.is_file() and "checkpoint" not in path.parts)
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    ("name", "pattern"), [("a", "identity"), ("a", "*.segment"), ("ns1", "identity"), ("ns1", "g.record")]
)
def test_a_newer_format_is_refused_before_anything_is_written(cluster, name, pattern):
    cluster.start_nameservers(1)
    broker = cluster.add_broker("a", "--segment-size", "64KiB", "--disk-reserve", "1MiB").start()
    cluster.send([b"kept"])
    server = broker if name == "a" else cluster.nameservers[0]
    server.stop()
    path = max(server.data.rglob(pattern))
    original = path.read_bytes()
    raise_version(path)
    before = own_files(server.data)
    assert "newer release" in server.start().process.complaint()
    assert own_files(server.data) == before
    path.write_bytes(original)
    server.start()
    cluster.expect_exactly([b"kept"])
