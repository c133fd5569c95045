import io.nats.client.Connection;
import io.nats.client.JetStream;
import io.nats.client.JetStreamManagement;
import io.nats.client.JetStreamOptions;
import io.nats.client.Nats;
import io.nats.client.Options;
import io.nats.client.PushSubscribeOptions;
import io.nats.client.api.AckPolicy;
import io.nats.client.api.ClusterInfo;
import io.nats.client.api.ConsumerConfiguration;
import io.nats.client.api.RetentionPolicy;
import io.nats.client.api.StorageType;
import io.nats.client.api.StreamConfiguration;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/**
 * jnats: a stream in files on three servers, which keeps a message until its durable consumers have
 * acknowledged it. Clients connect to the stream's leader; each server's name must be its address.
 */
final class NatsRoute implements Route {
    private static final int REPLICAS = 3;
    private static final Duration PATIENCE = Duration.ofSeconds(60);

    private final Plan plan;
    private final List<Connection> connections = new ArrayList<>();
    private final JetStreamManagement admin;
    private final String leader;

    NatsRoute(Plan plan) throws Exception {
        this.plan = plan;
        admin = connect(plan.host())
                    .jetStreamManagement(JetStreamOptions.builder().requestTimeout(PATIENCE).build());
        StreamConfiguration stream = StreamConfiguration.builder()
                                         .name(plan.destination())
                                         .subjects(plan.destination())
                                         .storageType(StorageType.File)
                                         .retentionPolicy(RetentionPolicy.Interest)
                                         .replicas(REPLICAS)
                                         .build();
        ClusterInfo cluster = admin.addStream(stream).getClusterInfo();
        if (cluster.getReplicas().size() != REPLICAS - 1)
            throw new IllegalStateException("the stream lacks replicas: " + cluster);
        leader = cluster.getLeader();
    }

    private Connection connect(String host) throws Exception {
        Connection connection = Nats.connect(Options.builder()
                                                 .server("nats://" + host + ":4222")
                                                 .noReconnect()
                                                 .connectionTimeout(PATIENCE.dividedBy(2))
                                                 .requestCleanupInterval(PATIENCE)
                                                 .build());
        connections.add(connection);
        return connection;
    }

    @Override
    public Sender sender(Outcomes outcomes) throws Exception {
        JetStream stream = connect(leader).jetStream();
        return (body, serial) -> stream.publishAsync(plan.destination(), body).whenComplete((ack, cause) -> {
            if (cause == null)
                outcomes.confirmed(serial);
            else
                outcomes.failed(cause);
        });
    }

    @Override
    public void subscribe(int index, Inbox inbox) throws Exception {
        Connection connection = connect(leader);
        PushSubscribeOptions options = ConsumerConfiguration.builder()
                                           .durable("subscriber-" + index)
                                           .ackPolicy(AckPolicy.All)
                                           .ackWait(Duration.ofHours(1))
                                           .maxAckPending(plan.prefetch())
                                           .buildPushSubscribeOptions();
        connection.jetStream().subscribe(
            plan.destination(), connection.createDispatcher(),
            message
            -> inbox.accept(message.getData(), message.getData().length, message::ack),
            false, options);
    }

    @Override
    public void close() throws Exception {
        admin.deleteStream(plan.destination());
        for (Connection connection : connections)
            connection.close();
    }
}
