"""The native and name server protocols, frame by frame: as a client, or as a scripted server."""

import importlib
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time

from harness import CLIENT_PORT, NAMESERVER_PORT, PATIENCE, SOURCE


def generate(*names):
    with tempfile.TemporaryDirectory() as folder:
        sources = [f"{name}.proto" for name in names]
        subprocess.run(["protoc", f"--python_out={folder}", *sources], cwd=SOURCE / "proto", check=True)
        sys.path.insert(0, folder)
        modules = [importlib.import_module(f"{name}_pb2") for name in names]
        sys.path.remove(folder)
    return modules


native, routing, gateway = generate("client", "cluster", "gateway")
LETTERS = {native: b"C", routing: b"N", gateway: b"G"}


def preamble(letter=b"C", oldest=1, newest=1):
    return b"\x89TQ" + letter + struct.pack(">HH", oldest, newest)


def prefix(kind, header_size, body_size):
    return struct.pack(">II", kind << 24 | header_size, body_size)


class Peer:
    """One end of a connection. Pings are skipped when reading."""

    def __init__(self, connection, protocol=native):
        connection.settimeout(PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self.protocol = protocol
        self.input = connection.makefile("rb")
        self.greeted = False
        self.properties = self.body = b""  # the two parts of the latest frame's payload

    def close(self):
        self.input.close()
        self.socket.close()

    def write(self, header, body=b""):
        encoded = header.SerializeToString()
        kind = self.protocol.Type.Value(type(header).__name__.upper())
        self.socket.sendall(prefix(kind, len(encoded), len(body)) + encoded + body)

    def read(self):
        """The next header, or None once the other side has hung up."""
        deadline = time.monotonic() + PATIENCE
        try:
            while isinstance(header := self._read_frame(), native.Ping):
                assert time.monotonic() < deadline, "nothing but pings"
        except ConnectionResetError:
            return None
        return header

    def expect(self, kind, **fields):
        header = self.read()
        assert isinstance(header, kind), f"expected {kind.__name__}, got {type(header).__name__} {header}"
        for name, value in fields.items():
            assert getattr(header, name) == value, f"expected {name} = {value} in {kind.__name__} {header}"
        return header

    def read_to_end(self):
        return list(iter(self.read, None))

    def _read_frame(self):
        start = self.input.read(8)
        if start and not self.greeted:
            assert start == preamble(LETTERS[self.protocol])
            self.greeted = True
            start = self.input.read(8)
        if not start:
            return None
        first, body_size = struct.unpack(">II", start)
        kind = getattr(self.protocol, self.protocol.Type.Name(first >> 24).capitalize())
        header = kind.FromString(self.input.read(first & 0xFFFFFF))
        payload, split = self.input.read(body_size), getattr(header, "properties_size", 0)
        self.properties, self.body = payload[:split], payload[split:]
        return header


def connect(host, port=CLIENT_PORT, protocol=native):
    peer = Peer(socket.create_connection((host, port), PATIENCE), protocol)
    peer.socket.sendall(preamble(LETTERS[protocol]))
    return peer


def ask_nameserver(host):
    peer = connect(host, NAMESERVER_PORT, routing)
    peer.write(routing.Query())
    routes = peer.expect(routing.Routes)
    peer.close()
    return routes


class Client(Peer):
    """A client that does only what it is told: it never pings, resends or reconnects."""

    def __init__(self, broker, client_id=None, **hello):
        super().__init__(socket.create_connection((broker.host, CLIENT_PORT), PATIENCE))
        self.client_id = client_id or os.urandom(16)
        self.requests = 0
        self.socket.sendall(preamble())
        self.write(native.Hello(client_id=self.client_id, **hello))
        self.welcome = self.expect(native.Welcome)

    def send(self, sequence, body, name="q", **fields):
        self.write(native.Send(sequence=sequence, name=name, **fields), body)

    def wait_confirmed(self, sequence):
        while self.expect(native.Confirm).sequence < sequence:
            pass

    def subscribe(self, prefetch, name="q", **fields):
        self.write(native.Subscribe(subscription=1, name=name, prefetch=prefetch, **fields))
        return self.expect(native.Subscribed, code=native.OK)

    def take(self, count):
        """The next deliveries, as (header, body)."""
        return [(self.expect(native.Deliver), self.body) for _ in range(count)]

    def post(self, kind, **fields):
        self.requests += 1
        self.write(kind(request=self.requests, **fields))

    def call(self, kind, **fields):
        """Makes a request, and returns its Done's code. Nothing may come before that."""
        self.post(kind, **fields)
        return self.expect(native.Done, request=self.requests).code


class Listener:
    """A server whose every frame the test writes, to put the real client in an exact situation."""

    def __init__(self, host, port=CLIENT_PORT, protocol=native):
        self.host = host
        self.protocol = protocol
        self.socket = socket.create_server((host, port))
        self.socket.settimeout(PATIENCE)

    def close(self):
        self.socket.close()

    def accept(self):
        peer = Peer(self.socket.accept()[0], self.protocol)
        peer.socket.sendall(preamble(LETTERS[self.protocol]))
        return peer

    def welcome(self, epoch=1, max_message_size=1 << 20):
        """Accepts a client; its Hello is kept as `hello`."""
        peer = self.accept()
        peer.hello = peer.expect(native.Hello)
        # The long heartbeat excuses the script from sending pings.
        peer.write(
            native.Welcome(
                broker="scripted",
                group="g",
                epoch=epoch,
                max_message_size=max_message_size,
                heartbeat_ms=60000,
            )
        )
        return peer
