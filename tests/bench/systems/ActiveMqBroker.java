import java.io.File;
import org.apache.activemq.broker.BrokerService;
import org.apache.activemq.broker.region.policy.PolicyEntry;
import org.apache.activemq.broker.region.policy.PolicyMap;
import org.apache.activemq.store.kahadb.KahaDBPersistenceAdapter;

/**
 * ActiveMQ Classic on a KahaDB that syncs every write. The arguments are its address, its folder, and whether
 * a queue dispatches a message while it stores it.
 */
public final class ActiveMqBroker {
    private static final long MEMORY_BYTES = 1L << 30;

    public static void main(String[] arguments) throws Exception {
        KahaDBPersistenceAdapter store = new KahaDBPersistenceAdapter();
        store.setDirectory(new File(arguments[1], "kahadb"));
        store.setJournalDiskSyncStrategy("always");
        store.setConcurrentStoreAndDispatchQueues(Boolean.parseBoolean(arguments[2]));
        store.setPreallocationStrategy("zeros"); // a sync then has no metadata to write
        store.setPreallocationScope("entire_journal_async");

        PolicyEntry policy = new PolicyEntry();
        policy.setMaxPageSize(2000);
        PolicyMap policies = new PolicyMap();
        policies.setDefaultEntry(policy);

        BrokerService broker = new BrokerService();
        broker.setDataDirectory(arguments[1]);
        broker.setPersistenceAdapter(store);
        broker.setDestinationPolicy(policies);
        broker.setUseJmx(false);
        broker.setAdvisorySupport(false);
        broker.getSystemUsage().getMemoryUsage().setLimit(MEMORY_BYTES);
        broker.addConnector("tcp://" + arguments[0] + ":61616");
        broker.start();
        System.err.println("The broker is ready.");
        broker.waitUntilStopped();
    }
}
