"""TCP relays, through which a test delays or loses chosen frames, or breaks connections."""

import contextlib
import random
import select
import socket
import struct
import threading
import time

PREAMBLE_SIZE = 8


class Listener:
    """Gives each connection to `_serve`, in a thread of its own."""

    def __init__(self, address, target):
        self._target = target
        self._listener = socket.create_server(address)
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Connections end when the processes at their ends do."""
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()


class Relay(Listener):
    """For TandemQ's own protocols. Each frame, in either direction, goes on only if passes(type, header) is
    true. That may block."""

    def __init__(self, address, target, passes):
        self._passes = passes
        super().__init__(address, target)

    def _serve(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(self._target) as far:
            back = threading.Thread(target=self._pump, args=[far, near], daemon=True)
            back.start()
            self._pump(near, far)
            back.join()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError), source.makefile("rb") as stream:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sink.sendall(stream.read(PREAMBLE_SIZE))
            while len(prefix := stream.read(8)) == 8:
                first, body_size = struct.unpack(">II", prefix)
                header, body = stream.read(first & 0xFFFFFF), stream.read(body_size)
                if len(header) == first & 0xFFFFFF and self._passes(first >> 24, header):
                    sink.sendall(prefix + header + body)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Cutter(Listener):
    """Ends each connection after some reads. Before that, one or both directions may go silent."""

    READS_MAX = 120
    SILENCE_MAX = 0.01

    def __init__(self, address, target):
        self.cuts = 0
        self._has_relented = False
        super().__init__(address, target)

    def relent(self):
        self._has_relented = True

    def _serve(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(self._target) as far:
            sinks = {near: far, far: near}
            for each in sinks:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            reads = random.randint(1, self.READS_MAX)
            while reads > 0 or self._has_relented:
                reads -= self._pass_on(sinks, None)
            sinks = dict(random.sample(list(sinks.items()), random.randint(0, 1)))
            end = time.monotonic() + random.uniform(0, self.SILENCE_MAX)
            while (left := end - time.monotonic()) > 0:
                self._pass_on(sinks, left)
            self.cuts += 1

    @staticmethod
    def _pass_on(sinks, timeout):
        ready = select.select(sinks, [], [], timeout)[0]
        for source in ready:
            if not (data := source.recv(1 << 16)):
                raise ConnectionResetError
            sinks[source].sendall(data)
        return len(ready)
