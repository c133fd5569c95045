"""STOMP's bytes: what no stock client sends, and WebSocket."""

import socket

import pytest
import websocket
from harness import PATIENCE

pytestmark = pytest.mark.only_tandemq

CONNECT = b"CONNECT\naccept-version:1.2\n\n\0"


def test_no_heart_beat_overtakes_connected(cluster):
    master, slave = cluster.start_pair("--slave-timeout", "3s", "--master-timeout", "4s").wait_for_pair()
    request = b"CONNECT\naccept-version:1.2\nheart-beat:0,200\n\n\0"
    with socket.create_connection((master.host, 61613), timeout=PATIENCE) as clock:
        clock.sendall(request)
        beats = clock.makefile("rb")
        while beats.read(1) != b"\0":
            pass
        slave.freeze()  # so nothing commits, and the next CONNECTED waits
        with socket.create_connection((master.host, 61613), timeout=PATIENCE) as peer:
            peer.sendall(request)
            assert beats.read(5) == b"\n" * 5
            slave.thaw()
            assert peer.makefile("rb").readline() == b"CONNECTED\n"


def converse(host, data):
    """All that the broker says before it hangs up."""
    with socket.create_connection((host, 61613), timeout=PATIENCE) as peer:
        peer.sendall(data)
        return peer.makefile("rb").read()


@pytest.mark.parametrize(
    ("data", "why"),
    [
        pytest.param(b"SEND\ndestination:q\n\n\0", b"Not connected", id="no CONNECT"),
        pytest.param(b"CONNECT\naccept-version:2.0\n\n\0", b"speaks STOMP 1.0", id="an unknown version"),
        pytest.param(b"CONNECT\nheart-beat:soon\n\n\0", b"two numbers", id="a bad heart-beat"),
        pytest.param(CONNECT + b"SEND\nno colon\n\n\0", b"lacks its name or its colon", id="a bad header"),
        pytest.param(CONNECT + b"SEND\na:\\t\n\n\0", b"undefined escape", id="a bad escape"),
        pytest.param(CONNECT + b"SEND\n" + b"a:b\n" * 1001 + b"\n\0", b"1000 headers", id="too many headers"),
        pytest.param(CONNECT + b"SEND\na:" + b"b" * 65536, b"65536 bytes", id="an endless header"),
        pytest.param(CONNECT + b"SEND\ncontent-length:-1\n\n", b"not a number", id="a negative length"),
        pytest.param(CONNECT + b"SEND\ncontent-length:1048577\n\n", b"1048576 bytes", id="a huge length"),
        pytest.param(CONNECT + b"SEND\n\n" + b"x" * 1048577, b"1048576 bytes", id="an endless body"),
        pytest.param(CONNECT + b"SEND\ncontent-length:1\n\nxx\0", b"no NUL follows", id="a wrong length"),
    ],
)
def test_a_broken_stream_gets_an_error_and_is_closed(stomp_host, data, why):
    last = converse(stomp_host, data).split(b"\0")[-2]
    assert last.startswith(b"ERROR\n")
    assert why in last


def test_frames_may_come_byte_by_byte_with_any_line_ends(stomp_host, stomper, name):
    data = CONNECT + f"\r\n\nSEND\r\ndestination:/queue/{name}\r\nk:first\r\nk:second\r\n\r\nbody\0".encode()
    with socket.create_connection((stomp_host, 61613)) as peer:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in data:
            peer.sendall(bytes([byte]))
        client = stomper()
        client.subscribe(f"/queue/{name}")
        got = client.next()
    assert (got.body, got.headers["k"]) == (b"body", "first")


def test_a_senders_text_cannot_forge_a_header(stomper, name):
    stomper().send(f"/queue/{name}", "a", note="x\nsubscription:forged", browser="end")
    client = stomper(version="1.0")
    client.subscribe(f"/queue/{name}")
    headers = client.next().headers
    assert (headers["subscription"], headers.get("browser")) == ("s", None)


def open_websocket(host, origin):
    options = {"origin": origin} if origin else {"suppress_origin": True}
    return websocket.create_connection(
        f"ws://{host}:61613/ws", PATIENCE, subprotocols=["v10.stomp", "v12.stomp"], **options
    )


@pytest.mark.parametrize("origin", [None, "http://localhost:3000", "http://[::1]:80", "https://shop.example"])
def test_stomp_runs_over_a_websocket(stomp_host, name, origin):
    peer = open_websocket(stomp_host, origin)
    assert peer.subprotocol == "v12.stomp"
    peer.send(CONNECT.decode())
    assert peer.recv().startswith("CONNECTED\n")
    peer.ping("p")
    assert peer.recv_frame().data == b"p"
    body = b"\xff" * 70000
    data = f"SEND\ndestination:{name}\ncontent-length:{len(body)}\n\n".encode() + body + b"\0"
    peer.send_binary(data[:100])
    peer.send_binary(data[100:] + f"SUBSCRIBE\nid:s\ndestination:{name}\n\n\0".encode())
    assert peer.recv().endswith(b"\n\n" + body + b"\0")
    peer.send("DISCONNECT\nreceipt:r\n\n\0")
    assert peer.recv().startswith("RECEIPT\n")
    assert peer.recv_frame().opcode == websocket.ABNF.OPCODE_CLOSE
    peer.shutdown()


@pytest.mark.parametrize(
    "origin", ["https://evil.example", "http://localhost.evil.example", "https://shop.example.org", "null"]
)
def test_a_foreign_page_is_refused(stomp_host, origin):
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        open_websocket(stomp_host, origin)


def test_a_websocket_that_is_held_at_a_full_queue_loses_nothing(cluster):
    path = cluster.folder / "broker.conf"
    path.write_text("[queue q]\nmax-messages = 1\n")
    peer = open_websocket(cluster.start_lone("--config", path).host, None)
    peer.send(CONNECT.decode() + "".join(f"SEND\ndestination:q\n\n{index}\0" for index in range(20)))
    assert cluster.receive(20) == [str(index).encode() for index in range(20)]
    peer.shutdown()
