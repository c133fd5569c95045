"""HAProxy on a machine of its own."""

from bench.gaps.systems.base import PORTS

DEFAULTS = """
global
    maxconn 1000
defaults
    mode tcp
    log stderr format iso local0
    option redispatch 1
    timeout connect 1s
    timeout client 1h
    timeout server 1h
    timeout check 1s
"""
QUICK_CHECKS = "default-server inter 500ms fall 2 rise 1 on-marked-down shutdown-sessions"


def start(segment, machines, protocols, settings, has_backups=False):
    """Returns its address. With `has_backups`, all connections go to the first machine that is healthy."""
    balancer = segment.add_machine()
    lines = []
    for protocol in protocols:
        port = PORTS[protocol]
        lines += [f"listen {protocol}", f"bind {balancer.host}:{port}", *settings]
        for index, machine in enumerate(machines):
            backup = " backup" if has_backups and index > 0 else ""
            lines.append(f"server {machine.host} {machine.host}:{port} check{backup}")
    config = segment.folder / "haproxy.cfg"
    config.write_text(DEFAULTS + "\n".join(lines) + "\n")
    segment.launch([*balancer.prefix, "haproxy", "-db", "-f", config], "haproxy")
    return balancer.host
