"""What the disk can do, written to as the journal does: O_DIRECT over a written file, then fdatasync."""

import contextlib
import ctypes
import errno
import itertools
import mmap
import os
import random
import statistics
import time

BLOCK = 4096
STRIPE = 1 << 20
HUGE_PAGE = 2 << 20
FILE_SIZE = 64 << 20
SMALL_WRITES = 300
STREAM_SECONDS = 1
STALL_SECONDS = 0.03
CALM_SECONDS = 3
SETTLE_SECONDS_MAX = 120


def _open(path):
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_DIRECT, 0o600)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return os.open(path, os.O_RDWR | os.O_CREAT, 0o600)  # as the broker does on such a file system


def _timed_write(descriptor, data, offset):
    started = time.perf_counter()
    if os.pwrite(descriptor, data, offset) != len(data):
        raise OSError(errno.ENOSPC, "the disk took only part of a write")
    os.fdatasync(descriptor)
    return time.perf_counter() - started


def _contiguous(data):
    """In a huge page, as the journal's buffer is."""
    area = mmap.mmap(-1, 2 * HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with contextlib.suppress(OSError):
        area.madvise(mmap.MADV_HUGEPAGE)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(area)) % HUGE_PAGE
    area[start : start + len(data)] = data
    return memoryview(area)[start : start + len(data)]


def sample(folder, seconds=STREAM_SECONDS):
    path = folder / "disk-probe"
    stripe = _contiguous(random.randbytes(STRIPE))
    descriptor = _open(path)
    try:
        for offset in range(0, FILE_SIZE, STRIPE):
            _timed_write(descriptor, stripe, offset)
        syncs = [_timed_write(descriptor, stripe[:BLOCK], number * BLOCK) for number in range(SMALL_WRITES)]
        written = elapsed = 0
        while elapsed < seconds:
            elapsed += _timed_write(descriptor, stripe, written % FILE_SIZE)
            written += STRIPE
    finally:
        os.close(descriptor)
        path.unlink()
    return {"sync_ms": statistics.median(syncs) * 1e3, "bytes_per_second": written / elapsed}


def settle(folder):
    """Writes until the disk has not stalled for a while, or for too long. Returns the longest stall in ms.

    After gigabytes are deleted, a disk that discards their blocks stalls every writer now and then, for
    seconds on end. That would pass for the gap of a failover."""
    path = folder / "disk-probe"
    stripe = _contiguous(random.randbytes(STRIPE))
    os.sync()
    descriptor = _open(path)
    began = calm_since = time.monotonic()
    longest = 0
    try:
        for offset in itertools.cycle(range(0, FILE_SIZE, STRIPE)):
            took, now = _timed_write(descriptor, stripe, offset), time.monotonic()
            longest = max(longest, took)
            calm_since = now if took >= STALL_SECONDS else calm_since
            if now - calm_since >= CALM_SECONDS or now - began >= SETTLE_SECONDS_MAX:
                break
    finally:
        os.close(descriptor)
        path.unlink()
    return longest * 1e3
