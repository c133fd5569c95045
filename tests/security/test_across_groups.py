"""A broker that works in other groups has its caller's rights there, and no others."""

import hmac
import time

import web
from secured import SECRET

QUEUE = {"destination": "queue:q", "groups": "all"}


def start_groups(site, *flags):
    site.start_nameservers(*flags)
    for name in "gh":
        site.add_broker(name, "--slave-timeout", "200ms", *flags, group=name).start()
        site.cluster.wait_for_master(name=name)
    return site.cluster.brokers["g"], site.cluster.brokers["h"]


def voucher(user, age=0, secret=SECRET):
    moment = f"{int((time.time() - age) * 1000):016x}"
    return (
        moment + hmac.new(secret.encode(), f"TandemQ voucher\0{moment}{user}".encode(), "sha256").hexdigest()
    )


def test_each_group_checks_the_callers_password_and_rights(site, authority):
    g, h = start_groups(site.use_tls(authority))
    shop = site.add_user(g, "shop", admin="queue:q")

    def create(status):
        return site.api(g, "PUT", "cluster/destinations", status, login=shop, **QUEUE)

    assert "group h: the user name or the password" in create(403)["error"]
    site.add_user(h, "shop", admin="queue:other")
    assert "group h: " in create(403)["error"]
    site.api(h, "PATCH", "users", name="shop", body={"admin": "queue:q"})
    create(200)
    site.api(h, "GET", "status", 401, login=("shop", voucher("shop")))


def test_a_broker_vouches_for_a_callers_certificate(site, authority):
    cluster = site.use_tls(authority).cluster
    shop, operator = authority.issue("shop"), authority.issue("operator")
    cluster.client_flags += shop.flags
    site.context = authority.context(shop)
    g, h = start_groups(site, "--tls-client-ca", authority.path)
    for broker in (g, h):
        for name in ("operator", g.host):
            site.add_user(broker, name, admin="all")
    site.add_user(g, "shop", admin="queue:q")
    site.add_user(h, "shop")

    refusal = web.api(g, "PUT", "cluster/destinations", 403, tls=site.context, **QUEUE)
    assert "group h: " in refusal["error"]
    web.api(g, "PUT", "cluster/destinations", tls=authority.context(operator), **QUEUE)
    site.run_as(None, "drain", "--group", "h", *operator.flags).succeed()

    assert site.api(h, "GET", "status", login=("operator", voucher("operator")))["user"] == "operator"
    for wrong in (voucher("shop"), voucher("operator", age=700), voucher("operator", secret="another")):
        site.api(h, "GET", "status", 401, login=("operator", wrong))
