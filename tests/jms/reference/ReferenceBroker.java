import java.io.File;
import java.util.ArrayList;
import java.util.List;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.region.policy.ConstantPendingMessageLimitStrategy;
import org.apache.activemq.broker.region.policy.DiscardingDeadLetterStrategy;
import org.apache.activemq.broker.region.policy.IndividualDeadLetterStrategy;
import org.apache.activemq.broker.region.policy.PolicyEntry;
import org.apache.activemq.broker.region.policy.PolicyMap;
import org.apache.activemq.store.kahadb.KahaDBPersistenceAdapter;

/**
 * Debian's ActiveMQ, with what TandemQ has on by default and the policies of policies.conf.
 * Arguments: its URL and its data folder. It prints one line once it has the folder's lock and serves.
 */
public final class ReferenceBroker {
    private static final int TIMER_MS = 100;
    private static final int QUEUE_SIZE = 100 * 1024;

    private final List<PolicyEntry> entries = new ArrayList<>();

    private static PolicyEntry defaults() {
        PolicyEntry entry = new PolicyEntry();
        entry.setPrioritizedMessages(true);
        entry.setExpireMessagesPeriod(TIMER_MS);
        return entry;
    }

    private PolicyEntry queues(String pattern) {
        PolicyEntry entry = defaults();
        entry.setQueue(pattern);
        entries.add(entry);
        return entry;
    }

    private PolicyEntry topics(String pattern) {
        PolicyEntry entry = defaults();
        entry.setTopic(pattern);
        entries.add(entry);
        return entry;
    }

    private IndividualDeadLetterStrategy ownDeadLetters(String pattern) {
        IndividualDeadLetterStrategy strategy = new IndividualDeadLetterStrategy();
        strategy.setQueuePrefix("DLQ.");
        queues(pattern).setDeadLetterStrategy(strategy);
        return strategy;
    }

    /** A queue fills only while its messages may not leave memory for the disk. */
    private PolicyEntry bounded(String pattern) {
        PolicyEntry entry = queues(pattern);
        entry.setMemoryLimit(QUEUE_SIZE);
        entry.setCursorMemoryHighWaterMark(200);
        return entry;
    }

    private PolicyMap policies() {
        queues("marked.>").setPersistJMSRedelivered(true); /* everywhere, it would inflate delivery counts */
        bounded("hold.>");
        bounded("refuse.>").setSendFailIfNoSpace(true);
        ownDeadLetters("own.>");
        ownDeadLetters("own.quiet.>").setProcessExpired(false);
        ownDeadLetters("own.all.>").setProcessNonPersistent(true);
        queues("own.off.>").setDeadLetterStrategy(new DiscardingDeadLetterStrategy());
        PolicyEntry idle = queues("idle.>");
        idle.setGcInactiveDestinations(true);
        idle.setInactiveTimeoutBeforeGC(2 * TIMER_MS);
        ConstantPendingMessageLimitStrategy backlog = new ConstantPendingMessageLimitStrategy();
        backlog.setLimit(100);
        topics("lossy.>").setPendingMessageLimitStrategy(backlog);
        PolicyMap map = new PolicyMap();
        map.setPolicyEntries(entries);
        map.setDefaultEntry(defaults());
        return map;
    }

    public static void main(String[] arguments) throws Exception {
        KahaDBPersistenceAdapter store = new KahaDBPersistenceAdapter();
        store.setDirectory(new File(arguments[1], "store"));
        store.setConcurrentStoreAndDispatchQueues(false);
        store.getLocker().setLockAcquireSleepInterval(TIMER_MS);
        BrokerService broker = new BrokerService();
        broker.setDataDirectory(arguments[1]);
        broker.setPersistenceAdapter(store);
        broker.setUseJmx(false);
        broker.setSchedulerSupport(true);
        broker.setSchedulePeriodForDestinationPurge(TIMER_MS);
        broker.setDestinationPolicy(new ReferenceBroker().policies());
        broker.addConnector(arguments[0]);
        broker.start();
        System.out.println("serving");
        System.in.read();
        System.exit(0);
    }
}
