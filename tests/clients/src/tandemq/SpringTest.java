package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;

import jakarta.jms.ConnectionFactory;
import jakarta.jms.JMSContext;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import java.util.Collections;
import java.util.Enumeration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.Test;
import org.springframework.jms.connection.JmsTransactionManager;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.transaction.support.TransactionTemplate;

/** JmsTemplate and DefaultMessageListenerContainer. */
public class SpringTest extends SpringCase {
    private final Queue output = new ActiveMQQueue(id + ".output");

    @Test
    public void aTemplateConvertsSelectsAndBrowsesWithAConnectionForEachCall() throws Exception {
        JmsTemplate template = template(factory());
        template.convertAndSend(queue, "text");
        template.convertAndSend(queue, Map.of("key", 7));
        send(queue, "selected");
        assertEquals("selected", template.receiveSelectedAndConvert(queue, mine()));
        int waiting = template.browse(queue, (unused, browser) -> {
            Enumeration<?> messages = browser.getEnumeration();
            return Collections.list(messages).size();
        });
        assertEquals(2, waiting);
        assertFalse(template.receive(queue).getJMSRedelivered());
        assertEquals(Map.of("key", 7), template.receiveAndConvert(queue));
    }

    @Test
    public void aContainerAnswersATemplatesRequests() throws Exception {
        launch(
            container(factory(), queue,
                      (request, through) -> forwardTo(request.getJMSReplyTo()).onMessage(request, through)));
        JmsTemplate template = template(cached(factory()));
        for (String question : numbered(10))
            assertEquals(question, body(template.sendAndReceive(
                                       queue, through -> through.createTextMessage(question))));
    }

    @Test
    public void aTransactionManagerGroupsATemplatesCalls() throws Exception {
        ConnectionFactory factory = cached(factory(redeliveries(6)));
        JmsTemplate template = template(factory);
        send(queue, "input");
        for (String attempt : List.of("undone", "done")) {
            new TransactionTemplate(new JmsTransactionManager(factory)).executeWithoutResult(transaction -> {
                assertEquals("input", template.receiveAndConvert(queue));
                template.convertAndSend(output, attempt);
                if (attempt.equals("undone"))
                    transaction.setRollbackOnly();
            });
        }
        expectQueue(queue);
        expectQueue(output, "done");
    }

    @Test
    public void concurrentListenersHandleEachMessageOnce() throws Exception {
        DefaultMessageListenerContainer container = container(factory(prefetch(5)), queue, forwardTo(output));
        container.setConcurrency("2-4");
        container.setSessionTransacted(true);
        launch(container);
        sendMany(queue, numbered(200));
        MessageConsumer results = consumer(output);
        assertEquals(Set.of(numbered(200)), new HashSet<>(receiveSorted(results, 200)));
        container.destroy();
        expectOnly(results, output);
    }

    @Test
    public void aMessageThatFailsItsListenerIsRetriedThenDeadLettered() throws Exception {
        List<Integer> attempts = new CopyOnWriteArrayList<>();
        DefaultMessageListenerContainer container =
            container(factory(redeliveries(2)), queue, (message, through) -> {
                forwardTo(output).onMessage(message, through);
                if (body(message).equals("bad")) {
                    attempts.add(message.getIntProperty("JMSXDeliveryCount"));
                    throw new IllegalArgumentException("bad");
                }
            });
        container.setSessionTransacted(true);
        launch(container);
        send(queue, "bad", "good");
        expect(deadLetters(), "bad");
        expect(consumer(output), "good");
        assertEquals(List.of(1, 2, 3), attempts);
    }

    @Test
    public void aDurableListenerGetsWhatWasSentWhileItWasAway() throws Exception {
        MessageConsumer results = consumer(output);
        for (String expected : List.of("first", "while away")) {
            DefaultMessageListenerContainer container = container(factory(), topic, forwardTo(output));
            container.setClientId(id);
            container.setDurableSubscriptionName("s");
            launch(container);
            if (expected.equals("first"))
                send(topic, "first");
            expect(results, expected);
            container.destroy();
            send(topic, "while away");
        }
    }

    @Test
    public void theSimplifiedApiOfJms2Works() throws Exception {
        try (JMSContext context = factory().createContext()) {
            context.createProducer().setProperty("test", id).send(queue, "a");
            assertEquals("a", body(context.createConsumer(queue, mine()).receive(PATIENCE_MS)));
        }
    }
}
