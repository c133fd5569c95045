package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.Test;
import org.springframework.amqp.AmqpException;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;

/** A listener container and a confirming publisher, while the master is killed again and again. */
@OnlyTandemQ("the reference is one broker")
public class SpringAmqpFailoverTest extends SpringAmqpCase {
    private static final int KILLS = 3;
    private static final int WINDOW = 20;

    private final AtomicInteger handled = new AtomicInteger();
    private final AtomicInteger confirmed = new AtomicInteger(); /* all numbers below it are */
    private final AtomicBoolean stop = new AtomicBoolean();

    private boolean publishWindow(RabbitTemplate publisher) throws Exception {
        List<CorrelationData> fates = new ArrayList<>();
        try {
            for (int offset = 0; offset < WINDOW; offset++) {
                String number = "" + (confirmed.get() + offset);
                Message message = MessageBuilder.withBody(number.getBytes())
                                      .setHeader("x-deduplication-id", number)
                                      .build();
                fates.add(new CorrelationData());
                publisher.send("", input, message, fates.get(offset));
            }
        } catch (AmqpException noMaster) {
            return false;
        }
        for (CorrelationData fate : fates)
            if (!fate.getFuture().get(PATIENCE_MS, TimeUnit.MILLISECONDS).isAck())
                return false;
        return true;
    }

    /** Returns the bodies that were confirmed. A window with any doubt is published again. */
    private Set<String> publishThroughKills() throws Exception {
        CachingConnectionFactory confirming = factory();
        confirming.setPublisherConfirmType(CachingConnectionFactory.ConfirmType.CORRELATED);
        RabbitTemplate publisher = template(confirming);
        atEnd(() -> stop.set(true));
        Future<?> publishing = inBackground(() -> {
            for (; !stop.get(); confirmed.addAndGet(WINDOW))
                waitUntil("a window's confirms", () -> publishWindow(publisher));
            return null;
        });
        for (int kills = 0; kills <= KILLS; kills++) {
            if (kills > 0)
                Rig.killMaster();
            int handledGoal = handled.get() + 100;
            int confirmedGoal = confirmed.get() + 100;
            waitUntil(
                "both to go on",
                () -> publishing.isDone() || handled.get() > handledGoal && confirmed.get() > confirmedGoal);
        }
        stop.set(true);
        publishing.get();
        return new HashSet<>(numbered(confirmed.get()));
    }

    @Test
    public void noConfirmedMessageIsLostAndEveryRepeatIsMarked() throws Exception {
        Set<String> seen = ConcurrentHashMap.newKeySet();
        Set<String> seenUnmarked = ConcurrentHashMap.newKeySet();
        ConcurrentLinkedQueue<String> unmarkedRepeats = new ConcurrentLinkedQueue<>();
        SimpleMessageListenerContainer container = container(message -> {
            String body = text(message.getBody());
            if (!message.getMessageProperties().isRedelivered() && !seenUnmarked.add(body))
                unmarkedRepeats.add(body);
            seen.add(body);
            handled.incrementAndGet();
        });
        container.setConcurrentConsumers(3);
        container.start();
        Set<String> sent = publishThroughKills();
        waitUntil("all that was confirmed", () -> seen.containsAll(sent));
        container.stop();
        assertEquals(sent, seen);
        assertEquals(List.of(), List.copyOf(unmarkedRepeats));
    }

    @Test
    public void aTransactedContainerForwardsEachConfirmedMessageOnce() throws Exception {
        RabbitTemplate inTransaction = template(factory);
        inTransaction.setChannelTransacted(true);
        SimpleMessageListenerContainer container = container(message -> {
            inTransaction.convertAndSend(output, text(message.getBody()));
            handled.incrementAndGet();
        });
        container.setChannelTransacted(true);
        container.setConcurrentConsumers(3);
        container.setBatchSize(WINDOW);
        container.start();
        Set<String> missing = publishThroughKills();
        waitUntil("all that was confirmed", () -> waitingIn(output) >= missing.size());
        container.stop();
        assertEquals(0, waitingIn(input));
        assertEquals(missing.size(), waitingIn(output));
        for (String body : Rig.tandemq("", "browse", "queue:" + output).split("\n"))
            assertTrue(body + " is there twice", missing.remove(body));
        assertEquals(Set.of(), missing);
    }
}
