"""A broker's HTTP port. Every JSON answer is checked against the API's description."""

import http.client
import json
import re
import urllib.parse

import jsonschema
from harness import PATIENCE, SOURCE

HTTP_PORT = 8161
OPENAPI = json.loads((SOURCE / "broker" / "admin" / "openapi.json").read_text())
SAMPLE = re.compile(r"^tandemq_(\w+)\{(.*)\} (\S+)$", re.MULTILINE)


def fetch(broker, method, path, headers=None, body=None):
    """The response, with its `text`."""
    connection = http.client.HTTPConnection(broker.host, HTTP_PORT, timeout=PATIENCE)
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()


def api(broker, method, route, status=200, **parameters):
    path = f"/api/v1/{route}"
    response = fetch(broker, method, f"{path}?{urllib.parse.urlencode(parameters)}")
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


def metric(broker, name, label=""):
    samples = SAMPLE.findall(fetch(broker, "GET", "/metrics").text)
    [value] = [value for found, labels, value in samples if found == name and label in labels]
    return float(value)
