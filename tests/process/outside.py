"""Debian's etcd and PostgreSQL, as servers of a harness.Cluster."""

import json
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD, PATIENCE, SOURCE, locked, wait_until


def etcd_program(name):
    """Installing the packages would start a service, so they are unpacked into the build folder."""
    folder = BUILD / "etcd"
    with locked(BUILD / "etcd.lock"):
        if not folder.exists():
            script = 'source deploy/common.sh && unpack_packages "$0" etcd-server etcd-client'
            subprocess.run(["bash", "-c", script, folder], cwd=SOURCE, check=True)
    return folder / "usr" / "bin" / name


class Member:
    def __init__(self, cluster, name, place):
        self.cluster, self.name = cluster, name
        self.host, self.prefix = place
        self.data = cluster.folder / name
        self.command = self.process = None

    def start(self):
        self.process = self.cluster.launch([*self.prefix, *self.command], self.name)

    def kill(self):
        self.process.kill()


class Etcd:
    """`certify` gives a member's certificate, for its host; `trust` is etcdctl's flags for those."""

    def __init__(self, cluster, count=3, certify=None, trust=(), flags=()):
        self.cluster = cluster
        self.members = [Member(cluster, f"etcd{n + 1}", cluster.new_place()) for n in range(count)]
        self.control_flags = list(trust)
        self.scheme = "https" if certify else "http"
        peers = ",".join(f"{member.name}=http://{member.host}:2380" for member in self.members)
        for member in self.members:
            clients, peer = f"{self.scheme}://{member.host}:2379", f"http://{member.host}:2380"
            member.command = [
                *(etcd_program("etcd"), "--name", member.name, "--data-dir", member.data),
                *("--listen-client-urls", clients, "--advertise-client-urls", clients),
                *("--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer),
                *("--initial-cluster", peers, "--heartbeat-interval", 50, "--election-timeout", 500),
                *("--bcrypt-cost", 4),
                *flags,
            ]
            if certify:
                certificate = certify(member.host)
                member.command += ["--cert-file", certificate.path, "--key-file", certificate.key]
        self.url = "etcd://" + ",".join(member.host for member in self.members)

    def start(self):
        for member in self.members:
            member.start()
        self.leader()
        return self

    def _run(self, *words):
        endpoints = ",".join(f"{self.scheme}://{member.host}:2379" for member in self.members)
        command = [*self.cluster.client_prefix, etcd_program("etcdctl"), "--endpoints", endpoints]
        return self.cluster.launch([*command, *self.control_flags, *words], "etcdctl").wait()

    def control(self, *words):
        return self._run(*words).succeed().output

    def leader(self):
        def find():
            answers = json.loads(self._run("endpoint", "status", "-w", "json").output or "null") or []
            for answer in answers:
                if answer["Status"].get("leader") == answer["Status"]["header"]["member_id"]:
                    return next(m for m in self.members if f"//{m.host}:" in answer["Endpoint"])
            return None

        return wait_until(find, "a leader of etcd")


class Postgres:
    """Its folder lies outside the cluster's, where the user that it runs as can reach it."""

    PASSWORD = "the database's pässword"

    def __init__(self, cluster):
        self.cluster = cluster
        self.host, self.prefix = cluster.new_place()
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin/postgres")).parent
        self.folder = Path(tempfile.mkdtemp(prefix="tandemq-postgres-"))
        self.data = self.folder / "data"
        self.process = None
        self.as_user = []
        cluster.closers.append(self.close)
        if os.geteuid() == 0:  # it refuses to run as root
            user = pwd.getpwnam("nobody")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self.as_user = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        self.as_user += ["env", "-C", self.folder]
        password = self.folder / "password"
        password.write_text(self.PASSWORD + "\n")
        words = [
            "-D",
            self.data,
            "-U",
            "broker",
            "--pwfile",
            password,
            "--no-sync",
            "--locale=C",
            "-E",
            "UTF8",
        ]
        cluster.launch([*self.as_user, self.programs / "initdb", *words], "initdb").succeed()
        (self.data / "pg_hba.conf").write_text("local all all trust\nhost all all all scram-sha-256\n")
        self.url = f"postgresql://broker@{self.host}/postgres"
        self.flags = ["--database", self.url, "--database-password-file", password]

    def start(self, **settings):
        settings |= {
            "listen_addresses": self.host,
            "unix_socket_directories": self.folder,
            "shared_buffers": "32MB",
        }
        words = ["-D", self.data, *(f"--{name}={value}" for name, value in settings.items())]
        self.process = self.cluster.launch(
            [*self.prefix, *self.as_user, self.programs / "postgres", *words], "postgres"
        )
        self.process.wait_for_log("ready to accept connections")
        return self

    def stop(self, how=signal.SIGINT):
        """SIGQUIT leaves it to recover as after a crash."""
        self.process.signal(how)
        self.process.wait()

    def close(self):
        if self.process and self.process.running:
            self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def query(self, statement):
        words = ["-h", self.folder, "-U", "broker", "-XAt", "-c", statement, "postgres"]
        done = subprocess.run(
            [self.programs / "psql", *words], capture_output=True, text=True, timeout=PATIENCE, check=True
        )
        return done.stdout.strip()
