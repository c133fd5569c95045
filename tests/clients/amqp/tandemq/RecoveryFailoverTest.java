package tandemq;

import static org.junit.Assert.assertEquals;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.MessageProperties;
import com.rabbitmq.client.Recoverable;
import com.rabbitmq.client.RecoveryListener;
import com.rabbitmq.client.TopologyRecoveryException;
import com.rabbitmq.client.impl.DefaultExceptionHandler;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.Before;
import org.junit.Test;

/** The automatic recovery of RabbitMQ's Java client. */
@OnlyTandemQ("the reference is one broker")
public class RecoveryFailoverTest extends AmqpCase {
    private final BlockingQueue<Recoverable> recoveries = new LinkedBlockingQueue<>();
    private final List<Exception> recoveryErrors = new CopyOnWriteArrayList<>();
    private final BlockingQueue<Delivery> deliveries = new LinkedBlockingQueue<>();

    private Channel consuming;
    private Channel publishing;

    @Before
    public void connect() throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setNetworkRecoveryInterval(100);
        factory.setExceptionHandler(new DefaultExceptionHandler() {
            @Override
            public void handleTopologyRecoveryException(Connection on, Channel of,
                                                        TopologyRecoveryException e) {
                recoveryErrors.add(e);
            }
        });
        Connection connection = factory.newConnection(addresses());
        atEnd(connection::abort);
        ((Recoverable)connection).addRecoveryListener(new RecoveryListener() {
            @Override
            public void handleRecoveryStarted(Recoverable which) {}

            @Override
            public void handleRecovery(Recoverable which) {
                recoveries.add(which);
            }
        });
        consuming = connection.createChannel();
        publishing = connection.createChannel();
        publishing.confirmSelect();
    }

    private void failOver() throws Exception {
        Rig.killMaster();
        next(recoveries);
        assertEquals(List.of(), recoveryErrors);
    }

    private void publish(String exchange, String key, String... bodies) throws Exception {
        for (String body : bodies)
            publishing.basicPublish(exchange, key, MessageProperties.PERSISTENT_BASIC, body.getBytes());
        publishing.waitForConfirmsOrDie(PATIENCE_MS);
    }

    private void consume(String queue, boolean autoAck, boolean exclusive) throws Exception {
        consuming.basicConsume(queue, autoAck, "", false, exclusive, null,
                               (tag, delivery) -> deliveries.add(delivery), tag -> {});
    }

    /** A star stands for the mark of a redelivery. Returns the delivery's tag. */
    private long expect(String body) throws Exception {
        Delivery delivery = next(deliveries);
        assertEquals(body, text(delivery.getBody()) + (delivery.getEnvelope().isRedeliver() ? "*" : ""));
        return delivery.getEnvelope().getDeliveryTag();
    }

    @Test
    public void anExclusiveConsumerResumesWithItsPrefetchAndWhatItHadNotAcknowledged() throws Exception {
        consuming.exchangeDeclare(id, "topic", true);
        consuming.queueDeclare(id, true, false, false, null);
        consuming.queueBind(id, id, "orders.#");
        consuming.basicQos(1);
        consume(id, false, true);
        publish(id, "orders.new", "a", "b", "c");
        consuming.basicAck(expect("a"), false);
        long stale = expect("b");
        failOver();
        consuming.basicAck(stale, false);
        long fresh = expect("b*");
        publish(id, "orders.new", "d");
        assertEquals(2, consuming.messageCount(id));
        consuming.basicAck(fresh, false);
        consuming.basicAck(expect("c"), false);
        expect("d");
    }

    @Test
    public void exclusiveAndAutoDeleteTopologyIsDeclaredAgain() throws Exception {
        String inner = id + ".inner";
        consuming.exchangeDeclare(id, "fanout", false, true, null);
        consuming.exchangeDeclare(inner, "direct", false, true, null);
        consuming.exchangeBind(inner, id, "");
        String serverNamed = consuming.queueDeclare().getQueue();
        consuming.queueDeclare(id + ".exclusive", false, true, false, null);
        consuming.queueDeclare(id + ".auto", false, false, true, null);
        List<String> queues = List.of(serverNamed, id + ".exclusive", id + ".auto");
        for (int key = 0; key < queues.size(); key++) {
            consuming.queueBind(queues.get(key), inner, "" + key);
            consume(queues.get(key), true, false);
        }
        for (int kills = 0; kills < 2; kills++) {
            failOver();
            for (String key : numbered(queues.size())) {
                publish(id, key, key);
                expect(key);
            }
            /* The answer follows the replication of those automatic acknowledgements. */
            assertEquals(1, consuming.consumerCount(id + ".auto"));
        }
    }

    @Test
    public void aTransactedChannelLosesItsOpenTransactionAndStaysTransacted() throws Exception {
        consuming.queueDeclare(id, true, false, false, null);
        consuming.txSelect();
        consuming.basicPublish("", id, MessageProperties.PERSISTENT_BASIC, "committed".getBytes());
        consuming.txCommit();
        consuming.basicPublish("", id, MessageProperties.PERSISTENT_BASIC, "open".getBytes());
        assertEquals(1, consuming.messageCount(id));
        failOver();
        consuming.basicPublish("", id, MessageProperties.PERSISTENT_BASIC, "later".getBytes());
        assertEquals(1, consuming.messageCount(id));
        consuming.txCommit();
        consume(id, true, false);
        expect("committed");
        expect("later");
    }
}
