import com.fasterxml.jackson.annotation.JsonProperty;

/**
 * One workload. `inFlight` is each producer's. `transaction` is the number of sends in a commit, or 0. `rate`
 * is in messages a second from all producers, or 0 for as many as the window allows.
 */
record Plan(String client, String host, String destination, @JsonProperty("queue_type") String queueType,
            int size, int producers, int subscribers, @JsonProperty("in_flight") int inFlight,
            int transaction, int rate) {
    private static final int PREFETCH_MAX = 2000; // the most that a quorum queue grants
    private static final int PREFETCH_BYTES_MAX = 16 << 20;

    boolean fansOut() {
        return subscribers > 1;
    }

    int prefetch() {
        return Math.max(1, Math.min(PREFETCH_MAX, PREFETCH_BYTES_MAX / size));
    }

    /** The number of messages that one acknowledgement covers. */
    int ackEvery() {
        return Math.max(1, prefetch() / 8);
    }
}
