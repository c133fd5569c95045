import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.BuiltinExchangeType;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.MessageProperties;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentNavigableMap;
import java.util.concurrent.ConcurrentSkipListMap;

/** RabbitMQ's client: a quorum queue for each subscriber, and for several a fanout exchange. */
final class AmqpRoute implements Route {
    private static final Map<String, Object> QUORUM =
        Map.of("x-queue-type", "quorum", "x-quorum-initial-group-size", 3);

    private final Plan plan;
    private final ConnectionFactory factory = new ConnectionFactory();
    private final List<Connection> connections = new ArrayList<>();
    private final Channel admin;

    AmqpRoute(Plan plan) throws Exception {
        this.plan = plan;
        factory.setHost(plan.host());
        factory.setAutomaticRecoveryEnabled(false);
        admin = factory.newConnection().createChannel();
        if (plan.fansOut())
            admin.exchangeDeclare(plan.destination(), BuiltinExchangeType.FANOUT, true);
    }

    private Channel connect() throws Exception {
        Connection connection = factory.newConnection();
        connections.add(connection);
        return connection.createChannel();
    }

    private String queueOf(int subscriber) {
        return plan.fansOut() ? plan.destination() + "-" + subscriber : plan.destination();
    }

    @Override
    public Sender sender(Outcomes outcomes) throws Exception {
        Channel channel = connect();
        ConcurrentNavigableMap<Long, Long> serials = new ConcurrentSkipListMap<>();
        channel.addShutdownListener(outcomes::failed);
        channel.confirmSelect();
        channel.addConfirmListener((tag, multiple) -> {
            if (!multiple)
                outcomes.confirmed(serials.remove(tag));
            for (var first = serials.firstEntry(); multiple && first != null && first.getKey() <= tag;
                 first = serials.firstEntry())
                outcomes.confirmed(serials.pollFirstEntry().getValue());
        }, (tag, multiple) -> outcomes.failed(new IllegalStateException("the broker refused a message")));
        String exchange = plan.fansOut() ? plan.destination() : "";
        return (body, serial) -> {
            serials.put(channel.getNextPublishSeqNo(), serial);
            channel.basicPublish(exchange, plan.destination(), MessageProperties.MINIMAL_PERSISTENT_BASIC,
                                 body);
        };
    }

    @Override
    public void subscribe(int index, Inbox inbox) throws Exception {
        Channel channel = connect();
        channel.addShutdownListener(inbox::failed);
        channel.queueDeclare(queueOf(index), true, false, false, QUORUM);
        if (plan.fansOut())
            channel.queueBind(queueOf(index), plan.destination(), "");
        channel.basicQos(plan.prefetch());
        channel.basicConsume(queueOf(index), false, new DefaultConsumer(channel) {
            @Override
            public void handleDelivery(String tag, Envelope envelope, AMQP.BasicProperties properties,
                                       byte[] body) {
                inbox.accept(body, body.length, () -> channel.basicAck(envelope.getDeliveryTag(), true));
            }
        });
    }

    @Override
    public void close() throws Exception {
        for (Connection connection : connections)
            connection.close();
        for (int i = 0; i < plan.subscribers(); i++)
            admin.queueDelete(queueOf(i));
        if (plan.fansOut())
            admin.exchangeDelete(plan.destination());
        admin.getConnection().close();
    }
}
