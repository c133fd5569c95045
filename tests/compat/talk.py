"""What the recorder and the tests share: the samples' places, and frames as bare bytes."""

import socket
import struct
from pathlib import Path

from harness import PATIENCE, REPLICATION_PORT
from raw import native, preamble

SAMPLES = Path(__file__).with_name("samples")
# A group record names its master's address. loopback_hosts gives out none of 127.255.
MASTER_HOST = "127.255.0.1"
SMALL = ("--segment-size", "1MiB", "--disk-reserve", "1MiB", "--journal-retain", 0)
SMALL += ("--amqp-virtual-hosts", "other")
ACCEPT, BATCH, HEARTBEAT, CONFIRM, SNAPSHOT = 2, 4, 5, 6, 7


def read_frame(stream):
    """With its prefix."""
    start = stream.read(8)
    assert len(start) == 8, "the peer has hung up"
    if start.startswith(b"\x89TQ"):
        return start
    first, body_size = struct.unpack(">II", start)
    return start + stream.read((first & 0xFFFFFF) + body_size)


def split_frame(frame):
    """Its type, its header and its body."""
    end = 8 + int.from_bytes(frame[1:4], "big")
    return frame[0], frame[8:end], frame[end:]


def numbers_of(header):
    """The integer fields of a protobuf message, read without a schema, which could change."""
    data, fields = iter(header), {}

    def varint(byte):
        return byte if byte < 0x80 else byte & 0x7F | varint(next(data)) << 7

    for first in data:
        tag = varint(first)
        value = varint(next(data)) if tag & 7 in (0, 2) else None
        if tag & 7 == 0:
            fields[tag >> 3] = value
        else:
            bytes(next(data) for _ in range({1: 8, 2: value, 5: 4}[tag & 7]))
    return fields


def dial(host, port):
    connection = socket.create_connection((host, port), PATIENCE)
    return connection, connection.makefile("rb")


def accept_link(listener):
    """Turns liveness connections away, as release 0.1.0 does."""
    while True:
        connection = listener.accept()[0]
        if connection.recv(8, socket.MSG_PEEK | socket.MSG_WAITALL) == preamble(b"R"):
            return connection
        with connection:
            connection.sendall(preamble(b"R"))


def next_answer(stream, protocol):
    while (frame := read_frame(stream))[0] == native.PING and protocol is native:
        pass
    return frame


def follow(host, request):
    """Says what an empty slave does, and returns the master's frames, up to where all is committed."""
    connection, stream = dial(host, REPLICATION_PORT)
    connection.sendall(request)
    frames, position = [], 0
    with connection, stream:
        while True:
            frames.append(read_frame(stream))
            kind, header, body = split_frame(frames[-1])
            if kind == BATCH:
                position = int.from_bytes(body[8:16], "big")
            if kind == HEARTBEAT and numbers_of(header).get(1) == position:
                return frames, position
