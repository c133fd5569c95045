"""The Dockerfile, the Compose file and the Kubernetes manifests, as far as they go without an engine."""

import contextlib
import http.client
import os
import re
import shutil
import socket
import ssl
from pathlib import Path

import pytest
import yaml
from harness import SOURCE, Cluster, binary, numbered, wait_until
from network import Switch
from pages import effective_config, run, run_setup_of, verify_certificate
from rooted import skip_if_obstructed

CONTAINER = SOURCE / "deploy" / "container"
KUBERNETES = SOURCE / "deploy" / "kubernetes"
DOCKERFILE = (CONTAINER / "Dockerfile").read_text()
IMAGE_ENV = dict(pair.split("=") for pair in re.search(r"^ENV (.*)", DOCKERFILE, re.MULTILINE)[1].split())
MANIFESTS = [
    KUBERNETES / name for name in yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())["resources"]
]
OBJECTS = {
    (item["kind"], item["metadata"]["name"]): item
    for path in MANIFESTS
    for item in yaml.safe_load_all(path.read_text())
}


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def check_container(command, env, files):
    """`files` maps paths in the container to those here. A server ignores unknown variables."""
    env = IMAGE_ENV | env
    assert all(value in files for value in env.values() if value.startswith("/run/"))
    config = effective_config(
        *command, env={name: str(files.get(value, value)) for name, value in env.items()}
    )
    assert {name.removeprefix("TANDEMQ_").lower().replace("_", "-") for name in env} <= set(config)
    assert config["insecure"] == "false"
    return config


def check_dialled_names(configs, authority):
    """`configs` has each server's configuration under the name that leads to it."""
    for name, config in configs.items():
        run("openssl", "verify", "-CAfile", authority, "-verify_hostname", name, config["tls-cert"])
    brokers = {name: config for name, config in configs.items() if "nameservers" in config}
    assert (len(brokers), len(configs)) == (2, 5)
    for name, config in brokers.items():
        assert config["advertise"] == name
        assert set(config["nameservers"].split(",")) == {
            f"{other}:9876" for other in configs.keys() - brokers
        }


def test_the_image_is_not_roots_and_its_context_has_all_that_the_package_needs():
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["10001:10001"]
    for script in re.findall(r"^RUN (?:--\S+)?(.*)", DOCKERFILE.replace("\\\n", ""), re.MULTILINE):
        run("bash", "-nc", script)
    allowed = set(re.findall(r"^!(.*)", (CONTAINER / "Dockerfile.dockerignore").read_text(), re.MULTILINE))
    needed = re.findall(
        r"(?:add_subdirectory\(|include\((?=\w+/))(\w+)", (SOURCE / "CMakeLists.txt").read_text()
    )
    needed += re.findall(r"\.\./\.\./(\S+)", (SOURCE / "deploy" / "package" / "CMakeLists.txt").read_text())
    assert allowed == {*needed, "CMakeLists.txt"} - {"tests"}


def test_each_compose_service_has_a_valid_configuration(tmp_path):
    run_setup_of("in the source tree, for Compose", tmp_path)
    folder = tmp_path / "tandemq-compose"
    compose = yaml.safe_load((CONTAINER / "compose.yaml").read_text().replace("${CLUSTER:?}", str(folder)))
    configs = {}
    for name, service in compose["services"].items():
        secrets = [s if isinstance(s, dict) else {"source": s, "target": s} for s in service["secrets"]]
        files = {
            f"/run/secrets/{s['target']}": Path(compose["secrets"][s["source"]]["file"]) for s in secrets
        }
        assert all(
            path.stat().st_mode & 0o004 and not path.parent.stat().st_mode & 0o077 for path in files.values()
        )
        assert service["volumes"] == [f"{name}:/var/lib/tandemq"]
        configs[name] = check_container(service["command"], service["environment"], files)
    check_dialled_names(configs, folder / "ca" / "ca.crt")


def test_compose_accepts_the_file(tmp_path):
    words = ["--file", CONTAINER / "compose.yaml", "config", "--services"]
    services = run(tool("docker-compose"), *words, env=os.environ | {"CLUSTER": str(tmp_path)})
    assert sorted(services.split()) == ["broker1", "broker2", "ns1", "ns2", "ns3"]


def test_the_manifests_fit_the_schemas():
    output = run(tool("kubernetes-validate"), "--strict", *MANIFESTS)
    assert output.count("passed") == len(OBJECTS), output


def pods_of(name):
    return [f"{name}-{index}" for index in range(OBJECTS["StatefulSet", name]["spec"]["replicas"])]


PODS = {
    pod: OBJECTS["StatefulSet", name]["spec"]["template"]
    for name in ("nameserver", "broker")
    for pod in pods_of(name)
}


def selected_by(item):
    selector = item["spec"]["selector"]
    return [
        pod
        for pod, template in PODS.items()
        if selector.get("matchLabels", selector).items()
        <= (template["metadata"]["labels"] | {"statefulset.kubernetes.io/pod-name": pod}).items()
    ]


def test_each_selector_finds_its_pods():
    for (_, name), item in OBJECTS.items():
        assert selected_by(item) == ([name] if name in PODS else pods_of(name.replace("master", "broker")))


def test_each_pod_has_an_address_of_its_own_before_it_is_ready_and_clients_get_only_ready_ones():
    for pod in PODS:
        spec = OBJECTS["Service", pod]["spec"]
        assert (spec["publishNotReadyAddresses"], "clusterIP" in spec) == (True, False)
        assert spec["ports"] == OBJECTS["Service", pod.rpartition("-")[0]]["spec"]["ports"]
    spec = OBJECTS["Service", "master"]["spec"]
    assert "publishNotReadyAddresses" not in spec
    assert spec["ports"] == [
        p for p in OBJECTS["Service", "broker"]["spec"]["ports"] if p["name"] != "replication"
    ]


def environment_of(container, pod):
    env = {}
    for variable in container["env"]:
        value = variable.get("value", pod)  # the only field that is referred to is the pod's name
        env[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], value)
    return env


def container_of(pod, home):
    """Its command, its variables, and where its secret's files are once the page's commands have run."""
    spec = PODS[pod]["spec"]
    assert spec["enableServiceLinks"] is False
    (container,) = spec["containers"]
    mount = next(mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == "secrets")
    share = home / "tandemq-kubernetes" / "hosts" / spec["volumes"][0]["secret"]["secretName"]
    files = {f"{mount}/{path.name}": path for path in share.iterdir()}
    return container["command"], environment_of(container, pod), files


def check_pods(home):
    configs = {f"{pod}.tandemq.svc": check_container(*container_of(pod, home)) for pod in PODS}
    shares = home / "tandemq-kubernetes" / "hosts"
    check_dialled_names(configs, shares / "broker" / "ca.crt")
    for pod in PODS:
        name = pod.rpartition("-")[0]
        verify_certificate(shares / name, "host", "-verify_hostname", f"{pod}.{name}.tandemq.svc")
    verify_certificate(shares / "broker", "host", "-verify_hostname", "master.tandemq.svc")
    assert configs["broker-0.tandemq.svc"]["group-address"] == "master.tandemq.svc"


def test_each_pod_has_a_valid_configuration(tmp_path):
    commands = run_setup_of("in the source tree, for Kubernetes", tmp_path)
    secrets = dict(re.findall(r"create secret generic (\S+) --from-file (\S+)", commands))
    assert secrets == {
        name: f"{tmp_path}/tandemq-kubernetes/hosts/{name}" for name in ("nameserver", "broker")
    }
    check_pods(tmp_path)


def create_as_in_the_first_release(home):
    servers = ["--nameservers", "nameserver", "--brokers", "broker"]
    names = ["nameserver=*.nameserver.tandemq.svc", "broker=*.broker.tandemq.svc,master.tandemq.svc"]
    run(
        binary("tandemq-setup"),
        "create",
        home / "tandemq-kubernetes",
        *servers,
        *(f"--name={n}" for n in names),
    )


def test_the_pages_upgrade_gives_the_certificates_all_names(tmp_path):
    create_as_in_the_first_release(tmp_path)
    run_setup_of("in the source tree, to upgrade Kubernetes", tmp_path)
    check_pods(tmp_path)


class Pods:
    """Each pod as a process in a namespace. A hosts file stands for the Services."""

    def __init__(self, cluster, segment):
        self.cluster = cluster
        self.hosts = {name: segment.add_host() for name in [*PODS, "client"]}
        self.processes = {}
        self.authority = cluster.folder / "tandemq-kubernetes" / "ca" / "ca.crt"
        self.lead_clients_to("broker-0")
        cluster.client_prefix = self.prefix("client")

    def lead_clients_to(self, broker):
        names = [(pod, f"{pod}.tandemq.svc {pod}.{pod.rpartition('-')[0]}.tandemq.svc") for pod in PODS]
        lines = [f"{self.hosts[pod].host} {name}\n" for pod, name in [*names, (broker, "master.tandemq.svc")]]
        with (self.cluster.folder / "hosts").open("r+" if self.processes else "w") as file:
            file.write("".join(lines))  # of the same length, so that readers never find it empty

    def prefix(self, name):
        script = 'mount --bind "$0" /etc/hosts; exec "$@"'
        return [
            *self.hosts[name].prefix,
            "unshare",
            "--mount",
            "sh",
            "-ec",
            script,
            self.cluster.folder / "hosts",
        ]

    def start(self, pod, **changes):
        (program,), env, files = container_of(pod, self.cluster.folder)
        env = {
            name: str(files.get(value, value)) for name, value in (IMAGE_ENV | env | changes).items() if value
        }
        env["TANDEMQ_DATA"] = str(self.cluster.folder / pod)
        self.processes[pod] = self.cluster.launch([*self.prefix(pod), binary(program)], pod, env=env)

    def stop(self, pod):
        self.processes[pod].popen.terminate()
        self.processes[pod].succeed()

    def ask(self, pod, path, name="master.tandemq.svc"):
        """The status of the answer, or None."""
        context = ssl.create_default_context(cafile=self.authority)
        connection = http.client.HTTPConnection(name, 8161)
        with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(connection):
            with self.hosts["client"].entered():
                plain = socket.create_connection((self.hosts[pod].host, 8161), 5)
            connection.sock = context.wrap_socket(plain, server_hostname=name)
            connection.request("GET", path)
            return connection.getresponse().status
        return None

    def probe(self, pod):
        return self.ask(pod, PODS[pod]["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"])

    def wait_until_ready(self, *pods):
        wait_until(lambda: all(self.probe(pod) == 200 for pod in pods), f"{pods} to be ready")

    def target(self, *addresses):
        password = self.authority.parents[1] / "admin-password"
        return [*addresses, "--tls-ca", self.authority, "--user", "admin", "--password-file", password]


@pytest.fixture
def pods(tmp_path):
    skip_if_obstructed()
    with contextlib.closing(Switch()) as segment, Cluster(tmp_path) as cluster:
        yield Pods(cluster, segment)


def test_either_ready_broker_is_a_way_in_and_one_that_lacks_messages_is_not_ready(pods, tmp_path):
    run_setup_of("in the source tree, for Kubernetes", tmp_path)
    brokers = pods_of("broker")
    for pod in PODS:
        pods.start(pod)
    pods.wait_until_ready(*brokers)
    target = pods.target("--broker", "master.tandemq.svc")
    for number, broker in enumerate(brokers):
        pods.lead_clients_to(broker)
        pods.cluster.send(numbered(1, number), target=target)
        assert pods.ask(broker, "/", f"{broker}.broker.tandemq.svc") == 200

    pods.stop("broker-0")
    pods.cluster.send(numbered(1, 2), target=target)
    pods.stop("broker-1")
    pods.start("broker-0")
    pods.processes["broker-0"].wait_for_log("waiting")
    assert wait_until(lambda: pods.probe("broker-0"), "an answer") == 503
    pods.start("broker-1")
    pods.wait_until_ready(*brokers)
    pods.cluster.expect_exactly(numbered(3), target=target)


def test_a_cluster_moves_from_the_pods_names_to_the_services_one_restart_at_a_time(pods, tmp_path):
    create_as_in_the_first_release(tmp_path)
    old_names = ",".join(f"{pod}.nameserver.tandemq.svc" for pod in pods_of("nameserver"))
    target = pods.target("--nameservers", old_names)
    for pod in pods_of("nameserver"):
        pods.start(pod)
    for pod in pods_of("broker"):
        advertised = f"{pod}.broker.tandemq.svc"
        pods.start(
            pod,
            TANDEMQ_NAMESERVERS=old_names,
            TANDEMQ_ADVERTISE=advertised,
            TANDEMQ_GROUP_ADDRESS="",
            TANDEMQ_HTTP_NAMES="master.tandemq.svc",
        )
    pods.wait_until_ready(*pods_of("broker"))
    run_setup_of("in the source tree, to upgrade Kubernetes", tmp_path)
    for number, pod in enumerate([*reversed(pods_of("nameserver")), *reversed(pods_of("broker"))]):
        pods.stop(pod)
        pods.start(pod)
        pods.wait_until_ready(*pods_of("broker"))
        pods.cluster.send(numbered(1, number), target=target)
    pods.cluster.expect_exactly(numbered(len(PODS)), target=target)
