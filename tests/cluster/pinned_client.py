"""A client of the fault run that sends to one broker whenever that lets it, until its input ends.

libtandemq leaves a deposed master as soon as it hears of a newer one. This client stays, so it shows
whether the old master still confirms. Usage: pinned_client.py NAME BROKER HOST QUEUE
"""

import contextlib
import itertools
import os
import select
import socket
import sys
import time
import zlib

import raw
from harness import CLIENT_PORT
from raw import native

SEND_PERIOD = 0.02
CONNECT_TIMEOUT = 0.2
ANSWER_TIMEOUT = 10  # outlasts any one fault, so that a frozen master wakes to an open connection


def record(*words):
    print(time.monotonic_ns(), *words, flush=True)


def goes_on():
    return not select.select([sys.stdin], [], [], SEND_PERIOD)[0]


def send_until_closed(peer, numbers, name, broker, queue):
    peer.socket.settimeout(ANSWER_TIMEOUT)
    peer.socket.sendall(raw.preamble())
    peer.write(native.Hello(client_id=os.urandom(16)))
    welcome = peer.read()
    refused = 0
    while isinstance(welcome, native.Welcome) and goes_on():
        number = next(numbers)
        body = f"{name}:{number}"
        record("send", number, queue, body, zlib.adler32(body.encode()))
        peer.write(native.Send(sequence=number, name=queue, refused=refused), body.encode())
        answer = peer.read()
        if isinstance(answer, native.Confirm):
            record("end", number, "ok", broker, welcome.epoch)
        elif isinstance(answer, native.Refuse):
            record("end", number, "failed")
            refused = number
        else:
            return


def main(name, broker, host, queue):
    numbers = itertools.count(1)
    while goes_on():
        with contextlib.suppress(OSError):  # a send without an end counts as unknown
            connection = socket.create_connection((host, CLIENT_PORT), CONNECT_TIMEOUT)
            with contextlib.closing(raw.Peer(connection)) as peer:
                send_until_closed(peer, numbers, name, broker, queue)


if __name__ == "__main__":
    main(*sys.argv[1:])
