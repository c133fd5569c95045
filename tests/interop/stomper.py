"""stomp.py, as the tests use it."""

import itertools
import queue

import stomp
from harness import PATIENCE

STOMP_PORT = 61613
CLASSES = {"1.0": stomp.Connection10, "1.1": stomp.Connection11, "1.2": stomp.Connection12}


class Stomper(stomp.ConnectionListener):
    def __init__(self, host, version="1.2", client_id=None, **options):
        self.version = version
        self.messages = queue.Queue()
        self.answers = queue.Queue()
        self.heartbeats = queue.Queue()
        self.serial = itertools.count()
        self.connection = CLASSES[version]([(host, STOMP_PORT)], auto_decode=False, **options)
        self.connection.set_listener("test", self)
        self.connection.connect(headers={"client-id": client_id} if client_id else {})
        self.welcome = self.answers.get(timeout=PATIENCE)

    def on_message(self, frame):
        self.messages.put(frame)

    def on_heartbeat(self):
        self.heartbeats.put(None)

    def on_receipt(self, frame):
        self.answers.put(frame)

    on_connected = on_error = on_receipt

    def attempt(self, command, headers, body=b""):
        """Sends a frame, and returns the RECEIPT or the ERROR."""
        self.connection.send_frame(command, {**headers, "receipt": str(next(self.serial))}, body)
        return self.answers.get(timeout=PATIENCE)

    def call(self, command, headers, body=b""):
        answer = self.attempt(command, headers, body)
        assert answer.cmd == "RECEIPT", answer.headers

    def send(self, destination, letters, **headers):
        for letter in letters:
            self.call("SEND", {"destination": destination, "persistent": "true", **headers}, letter.encode())

    def subscribe(self, destination, ack="auto", id="s", **headers):
        self.call("SUBSCRIBE", {"destination": destination, "id": id, "ack": ack, **headers})

    def next(self):
        return self.messages.get(timeout=PATIENCE)

    def take(self, count):
        return [self.next() for _ in range(count)]

    def letters(self, count):
        """In upper case if they are redelivered."""
        return "".join(
            f.body.decode().upper() if "redelivered" in f.headers else f.body.decode()
            for f in self.take(count)
        )

    def settle(self, frame, command="ACK", **headers):
        names = (
            {"id": "ack"}
            if self.version == "1.2"
            else {"message-id": "message-id", "subscription": "subscription"}
        )
        self.call(command, {**{name: frame.headers[source] for name, source in names.items()}, **headers})

    def close(self):
        if self.connection.is_connected():
            self.attempt("DISCONNECT", {})
        self.connection.transport.disconnect_socket()
