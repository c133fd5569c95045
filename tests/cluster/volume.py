"""A small ext4 file system on a loop device, which can fill up and lose power; and damage to files."""

import contextlib
import errno
import fcntl
import os
import shutil
import struct
from collections.abc import Callable
from pathlib import Path

import system
from harness import Server

MIB = 1 << 20
BLOCK = 4096
EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2
JOURNAL = "data-*/journal/*.segment"
CHECKPOINT = "data-*/checkpoint/*.sst"
CHECKPOINT_BLOCK = 16 * 1024


def flip_a_bit(path: Path, offset: int) -> None:
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 4]), offset)


def places_of(broker: Server, pattern: str, line: bytes) -> list[tuple[Path, int]]:
    """The files that hold the line, each with the offset of the line's middle."""
    places = []
    for path in broker.data.glob(pattern):
        with contextlib.suppress(FileNotFoundError):  # a running broker removes files
            places.append((path, path.read_bytes().find(line)))
    return [(path, offset + len(line) // 2) for path, offset in places if offset >= 0]


def line_unread_at_start(broker: Server, lines: list[bytes], near: bytes) -> bytes:
    """The last of the lines up to `near` that lies in a block of the checkpoint that no start reads.

    A start may read the block with a file's first payloads, and timing decides where files begin.
    """

    def files_of(index):
        return {path for path, _ in places_of(broker, CHECKPOINT, lines[index])}

    margin = 3 * CHECKPOINT_BLOCK // len(near)
    candidates = range(lines.index(near), margin, -1)
    return next(lines[n] for n in candidates if files_of(n) <= files_of(n - margin))


def harm_line(
    broker: Server, pattern: str, line: bytes, harm: Callable[[Path, int], None] = flip_a_bit
) -> None:
    places = places_of(broker, pattern, line)
    assert places, f"no file of {pattern} holds the line"
    for path, offset in places:
        harm(path, offset)


class Volume:
    """Only this process and its children see the mount. The image stays beside it, as PATH.img."""

    def __init__(self, path, size):
        system.make_mounts_private()
        self.path = Path(path)
        self._image = self.path.with_suffix(".img")
        self._filler = self.path / "filler"
        self.path.mkdir()
        with self._image.open("wb") as image:
            image.truncate(size)
        # No blocks are reserved for root, who runs the servers.
        options = ["-q", "-b", BLOCK, "-m", 0, "-N", 4096, "-E", "lazy_journal_init=1,nodiscard"]
        system.run("mkfs.ext4", *options, self._image)
        self._mount()

    def close(self):
        if self.path.is_mount():
            system.run("umount", self.path)

    @property
    def free(self):
        return shutil.disk_usage(self.path).free

    def cut_power(self):
        """From now on nothing reaches the device, not even the file system's own journal."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        finally:
            os.close(descriptor)

    def restore_power(self):
        """Forgets all that had not reached the device. No file may be open."""
        self.close()
        self._mount()

    def erase(self):
        for entry in self.path.iterdir():
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()

    def fill(self):
        """Gives every free block to a file of another program's."""
        step = max(self.free, BLOCK)
        with self._filler.open("ab") as filler:
            while step >= BLOCK:
                try:
                    os.posix_fallocate(filler.fileno(), self._filler.stat().st_size, step)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    step //= 2

    def unfill(self):
        self._filler.unlink()

    def _mount(self):
        system.run("mount", "-t", "ext4", "-o", "loop,noinit_itable", self._image, self.path)
