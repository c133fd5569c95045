"""What a supervisor and a log collector see of the servers."""

import json
import socket

import pytest
from harness import CLIENT_PORT, NAMESERVER_PORT, PATIENCE, binary


@pytest.mark.parametrize(("server", "port"), [("broker", CLIENT_PORT), ("nameserver", NAMESERVER_PORT)])
def test_a_server_says_when_it_is_ready_and_logs_json(cluster, server, port):
    host = next(cluster.hosts)
    data = cluster.folder / 'a "quoted\\ folder é'
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as supervisor:
        supervisor.settimeout(PATIENCE)
        supervisor.bind(f"\0tandemq-{host}")
        command = [binary(f"tandemq-{server}"), "--host", host, "--data", data, "--log-json"]
        process = cluster.launch(command, server, env={"NOTIFY_SOCKET": f"@tandemq-{host}"})
        assert supervisor.recv(100) == b"READY=1"
    socket.create_connection((host, port)).close()
    process.popen.terminate()
    lines = [json.loads(line) for line in process.succeed().log.splitlines()]
    assert all(line.keys() == {"time", "level", "message"} for line in lines)
    assert any(data.name in line["message"] for line in lines)
    assert (lines[-1]["level"], lines[-1]["message"]) == ("info", "stopped")
