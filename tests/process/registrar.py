"""Plays a group's master toward a name server."""

import zlib

from harness import NAMESERVER_PORT
from raw import connect, routing

FRAME_ITEMS = 200


def queue(name, **fields):
    return routing.Destination(kind=routing.QUEUE, name=name, **fields)


def stream(name, **fields):
    return routing.Destination(kind=routing.STREAM, name=name, **fields)


def ask(peer, destination):
    """The groups that hold it."""
    peer.write(routing.Query(destination=destination))
    return peer.expect(routing.Routes).groups


class Master:
    """It stays registered until it is closed."""

    def __init__(self, nameserver, group, epoch=1, founded_ms=1, voters=(1,), old_voters=(), **fields):
        self.peer = connect(nameserver.host, NAMESERVER_PORT, routing)
        self.epoch = epoch
        name, address = f"{group}-{epoch}", f"{nameserver.host}:7651"
        member = routing.Member(store_id=zlib.crc32(name.encode()), name=name, replication_address=address)
        record = routing.Record(
            version=epoch,
            history_id=1,
            epoch=epoch,
            master=member,
            voters=voters,
            old_voters=old_voters,
            founded_ms=founded_ms,
        )
        self.broker = routing.Broker(
            group=group,
            name=name,
            store_id=member.store_id,
            host=nameserver.host,
            port=7650,
            replication_address=address,
            role=routing.MASTER,
            epoch=epoch,
            serving=True,
            record=record,
            **fields,
        )
        self.peer.write(routing.Accept(group=group, ballot=routing.Ballot(counter=epoch), record=record))
        self.peer.expect(routing.Vote)
        self.register()

    def register(self):
        self.peer.write(routing.Register(broker=self.broker, ttl_ms=3600000))
        self.peer.expect(routing.Registered)

    def tell(self, *items, **marks):
        self.peer.write(routing.Catalog(epoch=self.epoch, items=items, **marks))
        self.peer.expect(routing.Cataloged)

    def tell_all(self, items):
        self.tell(begins=True)
        for start in range(0, len(items), FRAME_ITEMS):
            self.tell(*items[start : start + FRAME_ITEMS])
        self.tell(ends=True)
        return self

    def close(self):
        self.peer.close()
