"""A TCP relay that stops passing on what the server says once that has a given word in it."""

import contextlib
import select
import socket
import threading


class Trap:
    """With `cuts` it then ends the connection; otherwise it waits for the client to."""

    def __init__(self, host, server, word, cuts=False):
        self.host = host
        self.word = word
        self.sprung = 0
        self._server = server
        self._cuts = cuts
        self._listener = socket.create_server((host, server[1]))
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(self._server) as server:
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
