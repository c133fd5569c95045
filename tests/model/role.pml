/* Who is master: two brokers, their journals, and a group record with a linearizable compare-and-swap.
 *
 * There are no clocks: whatever a time-out would start may start at any moment. There are no channels
 * either. A message takes effect at once, but its receiver may act on it arbitrarily late, which
 * cannot be told from a slow link. Crashes, link losses and swaps are not bounded in number.
 */

/* Bounds. */
#ifndef ENTRIES
#define ENTRIES 3           /* in a journal, counting epoch records */
#endif
#ifndef EPOCHS
#define EPOCHS 3
#endif
#ifndef MAY_DAMAGE
#define MAY_DAMAGE 1        /* one broker may find its data damaged, once */
#endif

/* Rules: 0 turns one off. */
#ifndef DROP_MUST_WIN
#define DROP_MUST_WIN 1     /* 1: only its own winning swap frees a master from its slave */
#endif
#ifndef EPOCH_RECORD
#define EPOCH_RECORD 1      /* 2: an epoch opens with a record, and nothing commits before that does */
#endif
#ifndef INHERIT_WAITS
#define INHERIT_WAITS 1     /* 2: so the journal that a new master starts with is not yet committed */
#endif
#ifndef ADD_AFTER_OPENING
#define ADD_AFTER_OPENING 1 /* 3: a slave is added only once it has confirmed the epoch record */
#endif
#ifndef EPOCH_FENCE
#define EPOCH_FENCE 1       /* 4: nobody follows a master older than the end of its own journal */
#endif
#ifndef NEW_ID
#define NEW_ID 1            /* 5: a broker takes a new store id before it discards damaged data */
#endif
#ifndef KEEP_NAMED_SLAVE
#define KEEP_NAMED_SLAVE 1  /* a master steps down rather than truncate the slave that its record names */
#endif

/* A store id is one bit, so a set of them is a mask. */
#define NONE 0
#define ID_A 1
#define ID_B 2
#define ID_NEW 4

/* The kinds of swap, also one bit each. */
#define RESUME 1
#define TAKE_OVER 2
#define ADD 4
#define DROP 8

/* An entry is just the epoch that wrote it: as an epoch is served once, that and its position identify it. */
typedef Journal {
    byte entry[ENTRIES];
    byte length
};

typedef Broker {
    /* What outlives the process. */
    byte id;
    Journal journal;
    byte synced;
    byte checkpoint;        /* the highest commit point it ever knew: a real checkpoint is at most this */

    /* Its dealings with the record. */
    bool current;           /* the version it last saw is still the record's */
    byte awaited;           /* the swap whose outcome it waits for */
    bool won;               /* that swap landed, and the answer is on its way */
    byte epoch;             /* the epoch it won */
    byte named;             /* the slave in the record, as far as it knows */

    bool following;
    bool master;

    /* A master's memory. */
    byte opening;           /* the journal's length just after the epoch record */
    byte commit;
    byte required;          /* the id without whose confirm nothing commits */
    byte follower;          /* the id that connected last */
    byte confirmed          /* how far that one has synced */
};

/* The version is not stored, which keeps the model finite. All that it decides is that a swap lands
 * only if no other has since its sender looked. So the record lists the swaps sent against its present
 * version, and a landing clears the list. Those listed may land whatever has become of their sender. */
typedef Record {
    byte epoch;
    byte master;
    byte slave;
    byte in_flight;         /* kinds of swap */
    byte candidates         /* the ids that the ADD swaps in flight name */
};

Broker broker[2];
Record record;

/* Only the properties read these. */
Journal history;            /* what clients were told is kept */
bool served[EPOCHS + 1];
bool damaged;

byte at;                    /* a position; 0 between steps, so that it adds no states */

#define min(a, b) ((a) < (b) -> (a) : (b))
#define max(a, b) ((a) > (b) -> (a) : (b))
#define me broker[self]
#define peer broker[1 - self]
#define last_epoch(b) (b.journal.length == 0 -> 0 : b.journal.entry[b.journal.length - 1])
#define has_room (me.journal.length < ENTRIES)
#define say(what) printf("%c ", 'A' + self); printf(what); printf("\n")

/* Journals. */

inline append(to, written_in) {
    to.entry[to.length] = written_in;
    to.length++
}

inline truncate(keep) {
    do
    :: me.journal.length > keep -> me.journal.length--; me.journal.entry[me.journal.length] = NONE
    :: else -> break
    od;
    me.synced = min(me.synced, keep)
}

inline find_common_prefix(one, other) {
    at = 0;
    do
    :: at < one.length && at < other.length && one.entry[at] == other.entry[at] -> at++
    :: else -> break
    od
}

/* Roles. */

inline end_role(b) {
    b.current = false;
    b.awaited = NONE;
    b.won = false;
    b.epoch = 0;
    b.named = NONE;
    b.master = false;
    b.opening = 0;
    b.commit = 0;
    b.required = NONE;
    b.follower = NONE;
    b.confirmed = 0;
    broker[0].following = false;
    broker[1].following = false
}

/* A follower hears of commits at once. That is the worst case: its checkpoint is as high as can be. */
inline learn_commit(b, point) {
    b.checkpoint = (b.following -> max(b.checkpoint, min(point, b.journal.length)) : b.checkpoint)
}

/* Property: a confirmed entry is never replaced. */
inline commit_up_to(point) {
    do
    :: me.commit < point ->
        if
        :: me.commit < history.length -> assert(history.entry[me.commit] == me.journal.entry[me.commit])
        :: else -> append(history, me.journal.entry[me.commit])
        fi;
        me.commit++
    :: else -> break
    od;
    me.checkpoint = max(me.checkpoint, me.commit);
    learn_commit(peer, me.commit)
}

/* Property: an epoch is served once. The commit point starts at 0, the least that a broker may recall. */
inline open_epoch() {
    assert(!served[me.epoch]);
    served[me.epoch] = true;
    me.following = false;
    me.master = true;
    me.required = me.named;
    if
    :: !INHERIT_WAITS -> commit_up_to(me.synced)
    :: else
    fi;
    if
    :: EPOCH_RECORD -> append(me.journal, me.epoch)
    :: else
    fi;
    me.opening = me.journal.length
}

#define slave_has(point) (me.follower == me.required && me.confirmed >= point)
#define next_commit (EPOCH_RECORD && me.commit < me.opening -> me.opening : me.commit + 1)
#define may_commit (me.master && me.synced >= next_commit && (me.required == NONE || slave_has(next_commit)))

/* Swaps. One sent against an old version does nothing, so those are left out; for the same reason a
 * claim is sent in the same step as the read that prompts it. */

#define idle (me.awaited == NONE)
#define may_claim (!me.master && idle && record.epoch < EPOCHS)
#define may_drop (me.master && idle && me.current && me.required != NONE)
#define may_add \
    (may_drop && me.named == NONE && slave_has(me.commit) && (!ADD_AFTER_OPENING || slave_has(me.opening)))

inline send_swap(kind) {
    me.current = true;
    me.awaited = kind;
    record.in_flight = record.in_flight | kind
}

/* A sender that no longer waits, because it gave up or crashed, is never told. */
inline tell_sender(b, kind) {
    b.current = b.current && b.awaited == kind && (kind != ADD || b.required == record.slave);
    b.won = b.won || b.current;
    if
    :: b.current && !b.master -> b.epoch = record.epoch; b.named = record.slave
    :: else
    fi
}

inline land(kind, new_epoch, new_master, new_slave) {
    record.epoch = new_epoch;
    record.master = new_master;
    record.slave = new_slave;
    record.in_flight = NONE;
    record.candidates = NONE;
    printf("a swap lands: epoch %d, master %d, slave %d\n", record.epoch, record.master, record.slave);
    tell_sender(broker[0], kind);
    tell_sender(broker[1], kind)
}

inline swap_won() {
    if
    :: me.awaited == ADD -> me.named = me.required
    :: me.awaited == DROP -> me.named = NONE; me.required = NONE
    :: else -> open_epoch()
    fi;
    me.awaited = NONE;
    me.won = false
}

inline master_reads_record() {
    if
    :: record.epoch != me.epoch -> end_role(me)
    :: else ->
        me.current = true;
        me.named = record.slave;
        me.required = (DROP_MUST_WIN -> me.required : record.slave)
    fi
}

/* Following. A claim of the follower's own may be in flight, or even won, all the while. */

#define may_connect \
    (!me.master && !me.following && peer.master && (!EPOCH_FENCE || peer.epoch >= last_epoch(me)))

/* Property: a follower is never asked to cut below its checkpoint. */
inline follow(common) {
    assert(common >= me.checkpoint);
    truncate(common);
    me.following = true;
    peer.follower = me.id;
    peer.confirmed = 0;
    learn_commit(me, peer.commit)
}

inline receive() {
    append(me.journal, peer.journal.entry[me.journal.length]);
    learn_commit(me, peer.commit)
}

inline connect() {
    find_common_prefix(me.journal, peer.journal);
    if
    :: peer.named == me.id && at < peer.commit ->
        say("is refused: it lacks committed entries")   /* the master may drop it, as at any time */
    :: peer.named == me.id && at >= peer.commit && at < me.journal.length && KEEP_NAMED_SLAVE ->
        say("holds more than its master, which steps down");
        end_role(peer)
    :: else -> follow(at)
    fi;
    at = 0
}

inline discard_damaged_data() {
    damaged = true;
    end_role(me);
    me.id = (NEW_ID -> ID_NEW : me.id);
    me.checkpoint = 0;
    truncate(0)
}

proctype run_broker(bit self) {
end:
    do
    /* The record. */
    :: d_step { may_claim && record.master == me.id -> say("claims: resume"); send_swap(RESUME) }
    :: d_step { may_claim && record.slave == me.id -> say("claims: take over"); send_swap(TAKE_OVER) }
    :: d_step { may_drop -> say("sends drop"); send_swap(DROP) }
    :: d_step { may_add -> say("sends add"); send_swap(ADD); record.candidates = record.candidates | me.required }
    :: d_step { me.won && (me.master || has_room) -> say("hears that it won"); swap_won() }
    :: d_step { !idle && !me.won -> say("gives up on its swap");
                me.awaited = NONE; me.current = me.current && me.master }
    :: d_step { me.master && idle -> say("reads the record"); master_reads_record() }

    /* As master. */
    :: d_step { me.master && has_room -> say("appends"); append(me.journal, me.epoch) }
    :: d_step { may_commit -> say("commits"); at = next_commit; commit_up_to(at); at = 0 }
    :: d_step { me.master && me.required == NONE && me.follower != NONE ->
                say("requires its follower"); me.required = me.follower }

    /* As follower. */
    :: d_step { may_connect -> say("connects"); connect() }
    :: d_step { me.following && me.journal.length < peer.journal.length -> say("receives"); receive() }
    :: d_step { me.following && peer.confirmed < me.synced -> say("confirms"); peer.confirmed = me.synced }

    /* The disk, and faults. Unsynced entries outlive a crash, so a later power loss can still take them. */
    :: d_step { me.synced < me.journal.length -> say("syncs"); me.synced++ }
    :: d_step { me.following -> say("loses the link"); me.following = false }
    :: d_step { say("crashes"); end_role(me) }
    :: d_step { me.synced < me.journal.length -> say("loses power"); end_role(me); truncate(me.synced);
                me.checkpoint = min(me.checkpoint, me.synced) }
    :: d_step { MAY_DAMAGE && !damaged -> say("discards damaged data"); discard_damaged_data() }
    od
}

proctype run_arbiter() {
end:
    do
    :: d_step { record.in_flight & RESUME -> land(RESUME, record.epoch + 1, record.master, record.slave) }
    :: d_step { record.in_flight & TAKE_OVER -> land(TAKE_OVER, record.epoch + 1, record.slave, NONE) }
    :: d_step { record.in_flight & DROP -> land(DROP, record.epoch, record.master, NONE) }
    :: d_step { record.candidates & ID_A -> land(ADD, record.epoch, record.master, ID_A) }
    :: d_step { record.candidates & ID_B -> land(ADD, record.epoch, record.master, ID_B) }
    :: d_step { record.candidates & ID_NEW -> land(ADD, record.epoch, record.master, ID_NEW) }
    od
}

/* Property: no confirmed entry is lost. Whoever the record names may be the next master, so each of
 * them has all of the history on disk. */
inline check_holds_history(b) {
    find_common_prefix(b.journal, history);
    assert(b.id != record.master && b.id != record.slave || at == history.length && b.synced >= at);
    at = 0
}

proctype watch_history() {
end:
    do
    :: d_step { check_holds_history(broker[0]); check_holds_history(broker[1]) }
    od
}

init {
    atomic {
        broker[0].id = ID_A;
        broker[1].id = ID_B;
        record.master = ID_A;   /* A founds the group: its first claim opens epoch 1 */
        run run_broker(0);
        run run_broker(1);
        run run_arbiter();
        run watch_history()
    }
}
