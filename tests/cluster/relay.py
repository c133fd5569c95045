"""A TCP relay for TandemQ's protocols, through which a test delays or loses chosen frames."""

import contextlib
import socket
import struct
import threading

PREAMBLE_SIZE = 8


class Relay:
    """Each frame, in either direction, goes on only if passes(type, header) is true. That may block."""

    def __init__(self, address, target, passes):
        self._target = target
        self._passes = passes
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
