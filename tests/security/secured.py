"""Certificates, and clusters that want credentials."""

import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

import web
from harness import wait_until

ADMIN = ("admin", "the admin's pässword")
SECRET = "a secret of some length"


def login_of(name):
    return name, f"password of {name}"


def openssl(*words):
    subprocess.run(["openssl", *map(str, words)], check=True, capture_output=True)


@dataclass
class Certificate:
    path: Path
    key: Path

    @property
    def flags(self):
        return ["--tls-cert", self.path, "--tls-key", self.key]


class Authority:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.own = self._make("authority", [])
        self.path = self.own.path

    def _make(self, name, extras, days=2):
        made = Certificate(self.folder / f"{name}.crt", self.folder / f"{name}.key")
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", made.key]
        openssl("req", "-x509", *key, "-subj", f"/CN={name}", "-days", days, "-out", made.path, *extras)
        return made

    def issue(self, name, *addresses):
        extras = ["-CA", self.path, "-CAkey", self.own.key, "-addext", "basicConstraints=CA:FALSE"]
        if addresses:
            extras += ["-addext", "subjectAltName=" + ",".join(f"IP:{address}" for address in addresses)]
        return self._make(name, extras)

    def context(self, certificate=None):
        context = ssl.create_default_context(cafile=self.path)
        if certificate:
            context.load_cert_chain(certificate.path, certificate.key)
        return context


class Site:
    """Its `tandemq` commands log in as admin."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.authority = None
        self.context = None
        self.secret = self.write("secret", SECRET)
        self.admin_flags = ["--admin-password-file", self.write("admin", ADMIN[1])]
        cluster.client_flags = self.login_flags(ADMIN)

    def write(self, name, text):
        path = self.cluster.folder / name
        path.write_text(text + "\n")
        return path

    def login_flags(self, login):
        return ["--user", login[0], "--password-file", self.write(f"password-{hash(login)}", login[1])]

    def use_tls(self, authority):
        self.authority = authority
        self.context = authority.context()
        self.cluster.client_flags += ["--tls-ca", authority.path]
        return self

    def _server(self):
        host = next(self.cluster.hosts)
        return host, self.authority.issue(host, host).flags if self.authority else []

    def start_nameservers(self, *flags, count=1):
        for _ in range(count):
            host, tls = self._server()
            self.cluster.add_nameserver("--secret-file", self.secret, *tls, *flags, host=host).start()
        self.cluster.wait_for_nameservers()

    def add_broker(self, name, *flags, group="g"):
        host, tls = self._server()
        trust = ["--tls-ca", self.authority.path] if self.authority else []
        flags = ["--secret-file", self.secret, *self.admin_flags, *tls, *trust, *flags]
        return self.cluster.add_broker(name, *flags, group=group, host=host)

    def start_lone(self, *flags):
        self.add_broker("lone", *flags).start()
        return self.cluster.wait_for_master()

    def start_pair(self, *flags):
        self.start_nameservers()
        for name in "ab":
            self.add_broker(name, *flags).start()
        return self.cluster.wait_for_pair()

    def api(self, broker, method, route, status=200, login=ADMIN, **parameters):
        return web.api(broker, method, route, status, login=login, tls=self.context, **parameters)

    def add_user(self, broker, name, **rights):
        self.api(
            broker,
            "POST",
            "users",
            name=name,
            body={"password": login_of(name)[1], "signing_key": login_of(name)[1], **rights},
        )
        return login_of(name)

    def run_as(self, login, *words, **options):
        """`login` may be None."""
        flags = self.login_flags(login) if login else []
        trust = ["--tls-ca", self.authority.path] if self.authority else []
        return self.cluster.run(*words, target=[*self.cluster.addresses, *flags, *trust], **options)

    def restart(self, server):
        """Returns once the brokers themselves say that they are in sync, and reach all name servers."""
        epoch = self.cluster.epoch() if server is self.cluster.wait_for_pair()[0] else -1
        server.stop()
        server.start()
        self.cluster.wait_for_nameservers()
        brokers = self.cluster.wait_for_pair(epoch)

        def is_ready(broker):
            try:
                status = self.api(broker, "GET", "status")
            except ConnectionRefusedError:  # a name server may still list the process that has ended
                return False
            return status["in_sync"] and all(each["reachable"] for each in status["nameservers"])

        wait_until(lambda: all(is_ready(broker) for broker in brokers), "a pair in sync")
