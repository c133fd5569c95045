/* The name servers' register: CASPaxos whose value names its own voters, changed by joint consensus.
 *
 * There are no channels. A request stays deliverable for ever once it is sent, to any server, any
 * number of times or never: that covers loss, delay and duplicates. An answer is noted at once, but
 * the proposer may act on it arbitrarily late, or never, which is how it gives up. A promise whose
 * answer is lost is left out, because it could only block messages that may be lost anyway.
 */

/* Bounds. */
#ifndef ROUNDS
#define ROUNDS 3            /* round n uses ballot n; rounds start in any order */
#endif
#ifndef FOUNDERS
#define FOUNDERS 3          /* the first FOUNDERS servers are configured at founding: 1 or 3 */
#endif
#ifndef MAY_EMPTY
#define MAY_EMPTY 1         /* server A may lose its disk, once */
#endif
#ifndef MAY_CHANGE
#define MAY_CHANGE 1        /* swaps may change the voters */
#endif

/* Rules: 0 turns one off. */
#ifndef NEW_ID
#define NEW_ID 1            /* an emptied server comes back under a new store id */
#endif
#ifndef JOINT_STEP
#define JOINT_STEP 1        /* a change of voters passes through a value that names both sets */
#endif
#ifndef WRITE_BACK
#define WRITE_BACK 1        /* a read runs phase 2 as well */
#endif
#ifndef FOUNDING_GUARD
#define FOUNDING_GUARD 1    /* see may_adopt */
#endif

/* A store id is one bit, so a set of them is a mask. */
#define SERVERS 3
#define ID_A 1
#define ID_B 2
#define ID_C 4
#define ID_NEW_A 8
#define size(set) (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1) + ((set) >> 3 & 1))
#define majority(answers, set) (2 * size((answers) & (set)) > size(set))

#define NONE 0
#define FIRST_VERSION 1

mtype = { UNUSED, PREPARING, PROPOSING, COMPLETED };

typedef Server {
    byte id;
    byte promised;          /* ballot */
    byte accepted           /* ballot; the value is round[accepted].proposal */
};

/* A value is known by the ballot of the round that made it. */
typedef Value {
    byte version;
    byte parent;
    byte voters;
    byte old_voters
};

typedef Round {
    mtype phase = UNUSED;
    byte expected;          /* the newest version that any round had returned when this one began */
    byte answers;           /* ids that answered in this phase */
    byte holders;           /* ids whose promise carried a value */
    byte highest;           /* the highest accepted ballot among the promises */
    byte proposal
};

Server server[SERVERS];
Value value[ROUNDS + 1];
Round round[ROUNDS + 1];

/* What callers were told. Only the properties read it, apart from `expected`. */
byte returned[ROUNDS + 1];  /* the value of each version */
byte newest_version;

#define ballot (_pid + 1)
#define this round[ballot]
#define found round[this.highest].proposal

#define quorum(answers, v) \
    (majority(answers, value[v].voters) && \
     (value[v].old_voters == NONE || majority(answers, value[v].old_voters)))

#define all_promised \
    ((this.answers & (ID_A | ID_NEW_A)) && \
     (FOUNDERS == 1 || (this.answers & ID_B) && (this.answers & ID_C)))

/* Two founders on either side of a disk loss name different voters, {A, B, C} and {new A, B, C},
 * whose majorities need not meet. So an empty promise cannot vouch for a founding value: that takes
 * a majority that holds a value, or a promise from everybody. */
#define may_adopt \
    (this.highest != NONE && quorum(this.answers, found) && \
     (!FOUNDING_GUARD || value[found].version > FIRST_VERSION || \
      quorum(this.holders, found) || all_promised))

#define may_found (this.phase == PREPARING && this.highest == NONE && all_promised)
#define may_swap (may_adopt && value[found].version == this.expected)
#define may_change (MAY_CHANGE && may_swap && value[found].old_voters == NONE)

inline forget_answers() {
    this.answers = NONE;
    this.holders = NONE;
    this.highest = NONE
}

inline propose(v) {
    this.proposal = v;
    this.phase = PROPOSING;
    forget_answers();
    printf("round %d proposes value %d: version %d, voters %d, old voters %d\n", ballot, this.proposal,
           value[this.proposal].version, value[this.proposal].voters, value[this.proposal].old_voters)
}

inline make_successor() {
    value[ballot].version = value[found].version + 1;
    value[ballot].parent = found;
    value[ballot].voters = value[found].voters;
    value[ballot].old_voters = value[found].old_voters
}

inline found_register(id_of_a) {
    make_successor();
    value[ballot].voters = (FOUNDERS == 1 -> id_of_a : id_of_a | ID_B | ID_C);
    propose(ballot)
}

inline begin_change(target) {
    make_successor();
    value[ballot].old_voters = (JOINT_STEP -> value[ballot].voters : NONE);
    value[ballot].voters = target;
    propose(ballot)
}

inline end_change() {
    make_successor();
    value[ballot].old_voters = NONE;
    propose(ballot)
}

/* The property: what completed rounds return is one chain, and never goes back. */
inline complete(v) {
    printf("round %d returns value %d\n", ballot, v);
    assert(returned[value[v].version] == NONE || returned[value[v].version] == v);
    assert(returned[value[v].version - 1] == value[v].parent);
    assert(value[v].version >= this.expected);
    returned[value[v].version] = v;
    newest_version = (value[v].version > newest_version -> value[v].version : newest_version);
    this.phase = COMPLETED;
    this.expected = NONE;
    forget_answers()
}

#define may_promise(s) (this.phase == PREPARING && server[s].promised < ballot)

inline promise(s) {
    printf("id %d promises %d, holding ballot %d\n", server[s].id, ballot, server[s].accepted);
    server[s].promised = ballot;
    this.answers = this.answers | server[s].id;
    this.holders = this.holders | (server[s].accepted != NONE -> server[s].id : NONE);
    this.highest = (server[s].accepted > this.highest -> server[s].accepted : this.highest)
}

#define may_accept(s) (this.proposal != NONE && server[s].promised <= ballot)

inline accept(s) {
    printf("id %d accepts ballot %d\n", server[s].id, ballot);
    server[s].promised = ballot;
    server[s].accepted = ballot;
    this.answers = (this.phase == PROPOSING -> this.answers | server[s].id : NONE)
}

active [ROUNDS] proctype proposer() {
end:
    do
    :: d_step { this.phase == UNUSED && server[0].id != NONE ->
                this.phase = PREPARING; this.expected = newest_version }

    :: d_step { may_promise(0) -> promise(0) }
    :: d_step { may_promise(1) -> promise(1) }
    :: d_step { may_promise(2) -> promise(2) }

    /* Found, under whichever of A's ids promised. */
    :: d_step { may_found && (this.answers & ID_A) -> found_register(ID_A) }
    :: d_step { may_found && (this.answers & ID_NEW_A) -> found_register(ID_NEW_A) }

    /* Read, or lose a swap. */
    :: d_step { may_adopt && WRITE_BACK -> propose(found) }
    :: d_step { may_adopt && !WRITE_BACK -> this.proposal = found; complete(this.proposal); this.proposal = NONE }

    /* Swap: keep the voters, begin a change, or end one. */
    :: d_step { may_swap -> make_successor(); propose(ballot) }
    :: d_step { may_change -> begin_change(ID_A | ID_B | ID_C) }
    :: d_step { may_change && server[0].id == ID_NEW_A -> begin_change(ID_NEW_A | ID_B | ID_C) }
    :: d_step { may_change -> begin_change(ID_B) }
    :: d_step { may_swap && value[found].old_voters != NONE -> end_change() }

    :: d_step { may_accept(0) -> accept(0) }
    :: d_step { may_accept(1) -> accept(1) }
    :: d_step { may_accept(2) -> accept(2) }

    :: d_step { this.phase == PROPOSING && quorum(this.answers, this.proposal) -> complete(this.proposal) }
    od
}

active proctype disks() {
    d_step { server[0].id = ID_A; server[1].id = ID_B; server[2].id = ID_C };
end:
    d_step {
        MAY_EMPTY ->
        printf("server A is emptied\n");
        server[0].id = (NEW_ID -> ID_NEW_A : ID_A);
        server[0].promised = NONE;
        server[0].accepted = NONE
    }
}
