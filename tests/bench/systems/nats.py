"""Three NATS servers with JetStream."""

import json
import subprocess
import urllib.request

import harness
from bench import install
from bench.systems.base import START_SECONDS, System, wait_for_log

CONFIG = """
server_name: "{host}"
listen: "{host}:4222"
http: "{host}:8222"
max_pending: 256MB
jetstream {{ store_dir: "{folder}" }}
cluster {{ name: bench, listen: "{host}:6222", routes: {routes} }}
"""


class Nats(System):
    title = "NATS JetStream"
    clients = ("nats",)
    durability = "three replicas in files; a majority has written, and none has synced, before a confirm"
    syncs = False
    tuning = "interest retention, push consumers, clients on the stream's leader"

    def install(self):
        self._program = install.nats()
        self.version = subprocess.check_output([self._program, "-v"], text=True).split()[-1].lstrip("v")

    def start(self, cluster):
        self.cluster = cluster
        hosts = [next(cluster.hosts) for _ in range(3)]
        self.host = hosts[0]
        self.processes = [self._launch(host, hosts) for host in hosts]
        for process in self.processes:
            wait_for_log(process, "Server is ready")
        harness.wait_until(lambda: any(map(_leads_all, hosts)), "JetStream's cluster", START_SECONDS)

    def _launch(self, host, hosts):
        routes = json.dumps([f"nats://{other}:6222" for other in hosts if other != host])
        config = self.cluster.folder / f"nats-{host}.conf"
        config.write_text(
            CONFIG.format(host=host, folder=self.cluster.folder / f"nats-{host}", routes=routes)
        )
        return self.cluster.launch([self._program, "--config", config], "nats")


def _leads_all(host):
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(f"http://{host}:8222/jsz", timeout=harness.PATIENCE) as response:
        meta = json.load(response).get("meta_cluster", {})
    return meta.get("leader") == host and sum(r["current"] for r in meta.get("replicas", [])) == 2
