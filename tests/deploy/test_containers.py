"""The Dockerfile, the Compose file and the Kubernetes manifests, as far as they go without an engine."""

import http.client
import os
import re
import shutil
import ssl
from pathlib import Path

import pytest
import yaml
from harness import SOURCE, Cluster, binary, loopback_hosts, wait_until
from pages import effective_config, run, run_setup_of, verify_certificate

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


def test_each_selector_finds_its_pods():
    for (kind, name), item in OBJECTS.items():
        if kind != "ConfigMap":
            owner = OBJECTS.get(("StatefulSet", name)) or OBJECTS["Deployment", name]
            selector = item["spec"]["selector"]
            assert selector.get("matchLabels", selector) == owner["spec"]["template"]["metadata"]["labels"]


def environment_of(container, pod):
    env = {}
    for variable in container["env"]:
        value = variable.get("value", pod)  # the only field that is referred to is the pod's name
        env[variable["name"]] = re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], value)
    return env


def test_each_pod_has_a_valid_configuration(tmp_path):
    commands = run_setup_of("in the source tree, for Kubernetes", tmp_path)
    secrets = dict(re.findall(r"create secret generic (\S+) --from-file (\S+)", commands))
    configs = {}
    for name in ("nameserver", "broker"):
        spec = OBJECTS["StatefulSet", name]["spec"]
        pod_spec = spec["template"]["spec"]
        assert pod_spec["enableServiceLinks"] is False
        (container,) = pod_spec["containers"]
        mount = next(mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == "secrets")
        share = Path(secrets[pod_spec["volumes"][0]["secret"]["secretName"]])
        files = {f"{mount}/{path.name}": path for path in share.iterdir()}
        for pod in (f"{name}-{index}" for index in range(spec["replicas"])):
            config = check_container(container["command"], environment_of(container, pod), files)
            configs[f"{pod}.{spec['serviceName']}.tandemq.svc"] = config
    check_dialled_names(configs, share / "ca.crt")
    verify_certificate(share, "host", "-verify_hostname", "master.tandemq.svc")


def master_behind(proxy, authority):
    """The certificate's name of the broker that the proxy leads to, if that is a serving master."""
    connection = http.client.HTTPSConnection(
        proxy, 8161, timeout=5, context=ssl.create_default_context(cafile=authority)
    )
    try:
        connection.request("GET", "/healthz/master")
        names = {name for _, name in connection.sock.getpeercert()["subjectAltName"]}
        return connection.getresponse().status == 200 and (names - {proxy}).pop()
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


def test_the_masters_service_follows_a_failover(tmp_path):
    addresses = loopback_hosts()
    first, second, proxy = (next(addresses) for _ in range(3))
    names = ["--name", f"{first}={proxy}", "--name", f"{second}={proxy}"]
    run(
        binary("tandemq-setup"),
        "create",
        tmp_path / "c",
        "--brokers",
        f"{first},{second}",
        "--nameservers",
        first,
        *names,
    )
    authority = tmp_path / "c" / "ca" / "ca.crt"
    text = OBJECTS["ConfigMap", "master"]["data"]["haproxy.cfg"]
    (tmp_path / "haproxy.cfg").write_text(text.replace("/run/secrets/tandemq", str(authority.parent)))
    with Cluster(tmp_path) as cluster:
        servers = {}
        for config in tmp_path.glob("c/hosts/*/*.conf"):
            config.write_text(config.read_text().replace("/etc/tandemq", str(config.parent)))
            words = [binary(f"tandemq-{config.stem}"), "--config", config, "--data", f"{config}.data"]
            servers[config.parent.name, config.stem] = cluster.launch(words, config.stem)
        env = {"PROXY_HOST": proxy, "BROKER_A": first, "BROKER_B": second}
        cluster.launch([tool("haproxy"), "-db", "-f", tmp_path / "haproxy.cfg"], "haproxy", env=env)
        master = wait_until(lambda: master_behind(proxy, authority), "a master behind the proxy")
        (slave,) = {first, second} - {master}
        servers[slave, "broker"].wait_for_log("in-sync")
        servers[master, "broker"].kill()
        wait_until(lambda: master_behind(proxy, authority) == slave, "the other broker behind the proxy")
