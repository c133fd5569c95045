"""The URL that the README gives to ActiveMQ applications."""

OPTIONS = {"randomize": "false", "maxReconnectDelay": 500}
# Behind `nested.` they would keep the client from recognising the address that has just failed.
ADDRESS_OPTIONS = {
    "wireFormat.maxInactivityDuration": 1000,
    "wireFormat.maxInactivityDurationInitalDelay": 1000,
    "connectionTimeout": 500,
}


def _add(address, options):
    query = "&".join(f"{name}={value}" for name, value in options.items())
    return f"{address}{'&' if '?' in address.rpartition(')')[2] else '?'}{query}"


def url(addresses, options=None):
    listed = ",".join(_add(address, ADDRESS_OPTIONS) for address in addresses)
    return _add(f"failover:({listed})", OPTIONS | (options or {}))
