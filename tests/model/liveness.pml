/* When a broker gives up on its peer. role.pml shows that this is safe at any moment; this model shows that
 * it happens to no healthy peer, and to every other one in time.
 *
 * Time goes in ticks. In each, the peer's loop turns or is busy, its liveness thread sends a heartbeat, and
 * the judging broker's loop turns or is busy. That loop may be busy for any time.
 */

/* Bounds, in ticks. */
#ifndef SHORT
#define SHORT 4             /* --slave-timeout or --master-timeout */
#endif
#ifndef LONG
#define LONG 10             /* --disk-timeout */
#endif

/* Rules: 0 turns one off. */
#ifndef OWN_THREAD
#define OWN_THREAD 1        /* heartbeats do not wait for the loop */
#endif
#ifndef OWN_TICKS
#define OWN_TICKS 1         /* the judge counts its own turns, not the clock */
#endif
#ifndef OWN_PACE
#define OWN_PACE 1          /* in each of them it counts at most two of the peer's */
#endif
#ifndef STUCK_ENDS
#define STUCK_ENDS 1        /* heartbeats excuse a quiet link only until the long time-out */
#endif
#ifndef PROGRESS
#define PROGRESS 1          /* heartbeats carry the loop's progress, which a quiet link contradicts */
#endif

mtype = { healthy, frozen, stuck, cut };
mtype peer = healthy;

/* The peer. */
byte busy_for;
bool turned;
byte unreported;            /* turns that no heartbeat has told of */

/* On their way to the judge's loop. */
bool in_socket;
bool link_news;
bool heartbeat_news;
byte progress_news;

/* The judge. */
byte away;
byte link_quiet;
byte heartbeats_quiet;
byte progress;              /* since the link last carried something */
bool gave_up;

/* Only the properties read these: the judge's turns since the fault, and those that the peer shared. */
byte waited;
byte shared;

#define capped(count) ((count) > LONG + 3 -> LONG + 3 : (count))

inline run_peer() {
    if
    :: peer == healthy || peer == cut ->
        turned = true;
        busy_for = 0;
        unreported++;
        in_socket = in_socket || peer != cut
    :: peer == frozen || peer == stuck -> turned = false
    :: (peer == healthy || peer == cut) && busy_for < LONG - 2 -> turned = false; busy_for++
    fi;
    if
    :: peer != frozen && (OWN_THREAD || turned) ->
        heartbeat_news = true;
        progress_news = capped(progress_news + unreported);
        unreported = 0
    :: else
    fi
}

inline read_link() {
    link_news = link_news || in_socket;
    in_socket = false
}

/* role_judge_peer. */
inline judge(elapsed) {
    link_quiet = (link_news -> 0 : capped(link_quiet + elapsed));
    heartbeats_quiet = (heartbeat_news -> 0 : capped(heartbeats_quiet + elapsed));
    link_news = false;
    heartbeat_news = false;
    progress = (link_quiet == 0 -> 0 : capped(progress + (OWN_PACE && progress_news > 2 -> 2 : progress_news)));
    progress_news = 0;
    gave_up = link_quiet >= SHORT &&
        (heartbeats_quiet >= SHORT || PROGRESS && progress >= SHORT || STUCK_ENDS && link_quiet >= LONG)
}

/* A turn may come to its timer before or after its socket. */
inline run_judge() {
    if
    :: read_link()
    :: skip
    fi;
    judge((OWN_TICKS -> 1 : 1 + away));
    read_link();
    away = 0;
    waited = (peer == healthy -> 0 : capped(waited + 1));
    shared = (peer == cut && turned -> capped(shared + 1) : shared)
}

/* The few ticks more are for what was on its way when the fault came. */
inline check() {
    assert(!gave_up || peer != healthy);
    assert(gave_up || peer != frozen || waited < SHORT + 2);
    assert(gave_up || peer != cut || shared < SHORT + 3);
    assert(gave_up || waited < LONG + 2)
}

active proctype run_ticks() {
end:
    do
    :: atomic { !gave_up && peer == healthy -> if :: peer = frozen :: peer = stuck :: peer = cut fi }
    :: atomic { !gave_up -> run_peer(); if :: run_judge(); check() :: away = capped(away + 1) fi }
    od
}
