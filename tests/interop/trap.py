"""A TCP relay that stops passing on what the server says once that has a given word in it."""

import contextlib
import select
import socket

from relay import Listener


class Trap(Listener):
    """With `cuts` it then ends the connection; otherwise it waits for the client to."""

    def __init__(self, host, server, word, cuts=False):
        self.host = host
        self.word = word
        self.sprung = 0
        self._cuts = cuts
        super().__init__((host, server[1]), server)

    def _serve(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(self._target) as server:
            peers = {client: server, server: client}
            for end in peers:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (end := select.select(list(peers), [], [])[0][0]).recv(1 << 16):
                if end is server and self.word and self.word in data:
                    self.sprung += 1
                    if self._cuts:
                        return
                    del peers[server]
                else:
                    peers[end].sendall(data)
