import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.BuiltinExchangeType;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import com.rabbitmq.client.MessageProperties;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** RabbitMQ's client: a durable queue for each subscriber, and for several a fanout exchange. */
final class AmqpRoute implements Route {
    private static final Map<String, Map<String, Object>> QUEUE_ARGUMENTS =
        Map.of("quorum", Map.of("x-queue-type", "quorum", "x-quorum-initial-group-size", 3), "classic",
               Map.of("x-queue-type", "classic"));

    private record Unconfirmed(long tag, long serial) {}

    /** Consumers run on their connection's thread, which saves waking another for each delivery. */
    private static final class SameThread extends ThreadPoolExecutor {
        SameThread() {
            super(0, 1, 0, TimeUnit.SECONDS, new SynchronousQueue<>());
        }

        @Override
        public void execute(Runnable work) {
            work.run();
        }
    }

    private final Plan plan;
    private final ConnectionFactory factory = new ConnectionFactory();
    private final List<Connection> connections = new ArrayList<>();
    private final Channel admin;

    AmqpRoute(Plan plan) throws Exception {
        this.plan = plan;
        factory.setHost(plan.host());
        factory.setAutomaticRecoveryEnabled(false);
        factory.setSharedExecutor(new SameThread());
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
        Queue<Unconfirmed> unconfirmed = new ConcurrentLinkedQueue<>();
        channel.addShutdownListener(outcomes::failed);
        channel.confirmSelect();
        channel.addConfirmListener((tag, multiple) -> {
            for (Iterator<Unconfirmed> sends = unconfirmed.iterator(); sends.hasNext();) {
                Unconfirmed send = sends.next();
                if (send.tag() > tag)
                    break;
                if (multiple || send.tag() == tag) {
                    sends.remove();
                    outcomes.confirmed(send.serial());
                }
            }
        }, (tag, multiple) -> outcomes.failed(new IllegalStateException("the broker refused a message")));
        String exchange = plan.fansOut() ? plan.destination() : "";
        return (body, serial) -> {
            unconfirmed.add(new Unconfirmed(channel.getNextPublishSeqNo(), serial));
            channel.basicPublish(exchange, plan.destination(), MessageProperties.MINIMAL_PERSISTENT_BASIC,
                                 body);
        };
    }

    @Override
    public void subscribe(int index, Inbox inbox) throws Exception {
        Channel channel = connect();
        channel.addShutdownListener(inbox::failed);
        channel.queueDeclare(queueOf(index), true, false, false, QUEUE_ARGUMENTS.get(plan.queueType()));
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
