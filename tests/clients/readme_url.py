"""The options of the URL that the README gives to ActiveMQ applications."""

OPTIONS = {
    "randomize": "false",
    "maxReconnectDelay": 500,
    "nested.wireFormat.maxInactivityDuration": 500,
    # The client dials a frozen master again first, and waits this long for its greeting.
    "nested.wireFormat.maxInactivityDurationInitalDelay": 1000,
    "nested.connectionTimeout": 1000,
}


def url(addresses, options=None):
    query = "&".join(f"{name}={value}" for name, value in (OPTIONS | (options or {})).items())
    return f"failover:({','.join(addresses)})?{query}"
