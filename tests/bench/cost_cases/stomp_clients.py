"""A STOMP producer and consumer, as flow.py describes them."""

import socket

from harness import PATIENCE

from . import flow


def frame(command, headers, body=b""):
    lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
    return f"{command}\n{lines}\n".encode() + body + b"\0"


def message(body, headers=None):
    usual = {"destination": "/queue/q", "persistent": "true", "content-length": len(body)}
    return frame("SEND", usual | (headers or {}), body)


def messages(size):
    return [message(body) for body in flow.bodies(size)]


class Connection:
    def __init__(self, pair):
        self.socket = socket.create_connection((pair.master.host, 61613), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        self.socket.sendall(frame("CONNECT", {"accept-version": "1.2", "host": "/"}))
        self.expect(b"CONNECTED")

    def expect(self, command):
        """A frame without a body."""
        answer = b"".join(iter(lambda: self.input.read(1) or b"\0", b"\0"))
        assert answer.lstrip().startswith(command), answer


class Producer:
    """It asks for a receipt with the last message of each block."""

    def __init__(self, pair, frames):
        self._connection = Connection(pair)
        self._frames = frames
        self._block = self._with_receipt(len(frames))
        self._sent = self._confirmed = 0

    def send(self, count):
        self._connection.socket.sendall(self._block if count == flow.BLOCK else self._with_receipt(count))
        self._sent += count

    def pace(self, total):
        while self._confirmed < total:
            self._connection.expect(b"RECEIPT")
            self._confirmed += flow.BLOCK

    def finish(self):
        self.pace(self._sent)

    def _with_receipt(self, count):
        return b"".join(
            [*self._frames[: count - 1], self._frames[count - 1].replace(b"\n", b"\nreceipt:r\n", 1)]
        )


class Consumer(flow.Consumer):
    def __init__(self, pair, destination="/queue/q"):
        self._connection = Connection(pair)
        headers = {
            "id": 1,
            "destination": destination,
            "ack": "client",
            "activemq.prefetchSize": flow.PREFETCH,
        }
        self._connection.socket.sendall(frame("SUBSCRIBE", headers))
        self._last_id = None
        super().__init__(self._connection.input)

    def note_arrivals(self):
        start = self.input.rindex(b"\nack:", 0, self.last_mark()) + len(b"\nack:")
        self._last_id = self.input[start : self.input.index(b"\n", start)].decode()

    def acknowledge(self):
        self._connection.socket.sendall(frame("ACK", {"id": self._last_id}))
