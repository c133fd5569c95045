package tandemq;

import static org.junit.Assert.assertEquals;

import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.Test;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;

/** Spring applications while the master is killed. */
public class SpringFailoverTest extends SpringCase {
    private final Queue output = new ActiveMQQueue(id + ".output");

    @Override
    String url() throws Exception {
        return Rig.failover();
    }

    @Test
    public void aTemplateAndATransactedContainerRideThroughKills() throws Exception {
        AtomicInteger handled = new AtomicInteger();
        DefaultMessageListenerContainer container =
            container(factory(redeliveries(-1)), queue, (message, through) -> {
                forwardTo(output).onMessage(message, through);
                handled.incrementAndGet();
            });
        container.setSessionTransacted(true);
        launch(container);
        JmsTemplate template = template(cached(factory()));
        AtomicInteger confirmed = new AtomicInteger();
        AtomicBoolean stop = new AtomicBoolean();
        Future<?> sending = inBackground(() -> {
            for (; !stop.get(); confirmed.incrementAndGet())
                template.convertAndSend(queue, "" + confirmed.get());
            return null;
        });
        for (int kills = 0; kills <= 2; kills++) {
            if (kills > 0)
                Rig.killMaster();
            int before = handled.get();
            waitUntil("the listener", () -> handled.get() > before + 20 || sending.isDone());
        }
        stop.set(true);
        sending.get();
        MessageConsumer results = consumer(output, "jms.checkForDuplicates=false");
        Set<String> missing = new HashSet<>(List.of(numbered(confirmed.get())));
        List<String> repeats = new ArrayList<>();
        while (!missing.isEmpty()) {
            String body = body(receive(results));
            if (!missing.remove(body))
                repeats.add(body);
        }
        send(queue, MARKER);
        repeats.addAll(receiveUntilMarker(results));
        assertEquals(List.of(), repeats);
    }

    @Test
    public void aContainerWhoseConnectionGivesUpOpensAnother() throws Exception {
        String pair = withOptions(Rig.brokers(Rig.master(), Rig.slave()), "maxReconnectAttempts=0",
                                  "startupMaxReconnectAttempts=2");
        launch(container(new ActiveMQConnectionFactory(pair), queue, forwardTo(output)));
        Rig.killMaster();
        send(queue, "after");
        expect(consumer(output), "after");
    }
}
