"""A broker's HTTP port. Every JSON answer is checked against the API's description."""

import base64
import http.client
import json
import re
import urllib.parse

import jsonschema
from harness import PATIENCE, SOURCE

HTTP_PORT = 8161
OPENAPI = json.loads((SOURCE / "broker" / "admin" / "openapi.json").read_text())
OPERATIONS = [(method.upper(), path) for path, methods in OPENAPI["paths"].items() for method in methods]
SAMPLE = re.compile(r"^tandemq_(\w+)\{(.*)\} (\S+)$", re.MULTILINE)


def fetch(server, method, path, headers=None, body=None, login=None, tls=None, port=HTTP_PORT):
    """The response, with its `text`. `login` is a name and a password, and `tls` a context."""
    if tls:
        connection = http.client.HTTPSConnection(server.host, port, timeout=PATIENCE, context=tls)
    else:
        connection = http.client.HTTPConnection(server.host, port, timeout=PATIENCE)
    credentials = {"Authorization": b"Basic " + base64.b64encode(":".join(login).encode())} if login else {}
    try:
        connection.request(method, path, body, credentials | (headers or {}))
        response = connection.getresponse()
        response.text = response.read().decode(errors="replace")
        return response
    finally:
        connection.close()


def path_of(route, **parameters):
    return f"/api/v1/{route}?{urllib.parse.urlencode(parameters)}"


def api(broker, method, route, status=200, body=None, login=None, tls=None, **parameters):
    path = f"/api/v1/{route}"
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    response = fetch(broker, method, path_of(route, **parameters), body=data, login=login, tls=tls)
    assert response.status == status, response.text
    answer = json.loads(response.text)
    responses = OPENAPI["paths"][path][method.lower()]["responses"]
    described = responses["200"] if status == 200 else OPENAPI["components"]["responses"]["Error"]
    schema = described["content"]["application/json"]["schema"]
    jsonschema.validate(answer, schema | {"components": OPENAPI["components"]})
    return answer


def destinations(broker, **parameters):
    return {
        row["destination"]: row for row in api(broker, "GET", "destinations", **parameters)["destinations"]
    }


def scrape(broker):
    """Gives metrics as of one moment, for comparing them: a counter can move between two scrapes."""
    samples = SAMPLE.findall(fetch(broker, "GET", "/metrics").text)

    def value_of(name, label=""):
        [value] = [value for found, labels, value in samples if found == name and label in labels]
        return float(value)

    return value_of


def metric(broker, name, label=""):
    return scrape(broker)(name, label)
