package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertTrue;

import java.util.List;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Phaser;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.Test;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.core.BatchMessageListener;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessagePostProcessor;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.adapter.MessageListenerAdapter;
import org.springframework.amqp.rabbit.listener.adapter.ReplyingMessageListener;

/** SimpleMessageListenerContainer and RabbitTemplate. */
public class SpringAmqpTest extends SpringAmqpCase {
    private final BlockingQueue<String> seen = new LinkedBlockingQueue<>();

    /** What a stopped container had not acknowledged would be in the queue again. */
    private void expectAllAcknowledged(SimpleMessageListenerContainer container) {
        container.stop();
        assertEquals(List.of(), drain(input));
    }

    @Test
    public void concurrentConsumersWorkAtTheSameTimeAndShareTheQueue() throws Exception {
        Phaser allAtWork = new Phaser(4);
        Set<String> consumers = ConcurrentHashMap.newKeySet();
        SimpleMessageListenerContainer container = container(message -> {
            if (consumers.add(message.getMessageProperties().getConsumerTag()))
                allAtWork.arriveAndAwaitAdvance();
            seen.add(marked(message));
        });
        container.setConcurrentConsumers(4);
        container.setPrefetchCount(5);
        fill(input, numbered(100));
        container.start();
        assertEquals(Set.copyOf(numbered(100)), Set.copyOf(take(seen, 100)));
        assertEquals(4, consumers.size());
        expectAllAcknowledged(container);
        assertEquals(List.of(), List.copyOf(seen));
    }

    @Test
    public void aBusyListenerHoldsItsPrefetchAndNoMore() throws Exception {
        Semaphore permits = new Semaphore(0);
        SimpleMessageListenerContainer container = container(message -> {
            seen.add(marked(message));
            permits.acquireUninterruptibly();
        });
        container.setPrefetchCount(3);
        fill(input, numbered(10));
        container.start();
        for (int done = 0; done < 3; done++, permits.release()) {
            long rest = 10 - 3 - done;
            assertEquals("" + done, next(seen));
            waitUntil("a full prefetch", () -> waitingIn(input) <= rest);
            assertEquals(rest, waitingIn(input));
        }
        permits.release(10);
        assertEquals(numbered(10).subList(3, 10), take(seen, 7));
        expectAllAcknowledged(container);
    }

    @Test
    public void aTransactedBatchThatFailsComesAgainAndWhatItSentIsDropped() throws Exception {
        RabbitTemplate inTransaction = template(factory);
        inTransaction.setChannelTransacted(true);
        AtomicBoolean hasFailed = new AtomicBoolean();
        BatchMessageListener forward = batch -> {
            batch.forEach(message -> inTransaction.convertAndSend(output, marked(message)));
            seen.add(String.join(" ", batch.stream().map(SpringAmqpCase::marked).toList()));
            if (!hasFailed.getAndSet(true))
                throw new IllegalStateException("the first batch fails");
        };
        SimpleMessageListenerContainer container = container(forward);
        container.setChannelTransacted(true);
        container.setConsumerBatchEnabled(true);
        container.setBatchSize(3);
        container.setPrefetchCount(3);
        container.setReceiveTimeout(PATIENCE_MS); /* so that no batch is cut short */
        container.setShutdownTimeout(0);
        fill(input, numbered(6));
        container.start();
        assertEquals(List.of("0 1 2", "0* 1* 2*", "3 4 5"), take(seen, 3));
        waitUntil("the commits", () -> waitingIn(output) >= 6);
        assertEquals(List.of("0*", "1*", "2*", "3", "4", "5"), drain(output));
        expectAllAcknowledged(container);
    }

    @Test
    public void anExceptionRequeuesItsMessage() throws Exception {
        SimpleMessageListenerContainer container = container(message -> {
            seen.add(marked(message));
            if (marked(message).equals("1"))
                throw new IllegalStateException("it fails once");
        });
        container.setPrefetchCount(1);
        fill(input, numbered(3));
        container.start();
        assertEquals(List.of("0", "1", "1*", "2"), take(seen, 4));
        expectAllAcknowledged(container);
    }

    @Test
    public void aRejectingExceptionDeadLettersItsMessage() throws Exception {
        Queue guarded = QueueBuilder.durable(id).deadLetterExchange("").deadLetterRoutingKey(output).build();
        admin.declareQueue(guarded);
        SimpleMessageListenerContainer container =
            container(message -> { throw new AmqpRejectAndDontRequeueException("never"); });
        container.setQueues(guarded);
        container.start();
        fill(id, List.of("bad"));
        Message dead = template.receive(output);
        assertEquals("bad", marked(dead));
        assertEquals("rejected", dead.getMessageProperties().getXDeathHeader().get(0).get("reason"));
    }

    /** Returns the address to which the template had its replies sent. */
    private String askForReplies(RabbitTemplate asker) throws Exception {
        ReplyingMessageListener<String, String> shout = String::toUpperCase;
        SimpleMessageListenerContainer container = container(new MessageListenerAdapter(shout));
        MessagePostProcessor noteAddress = message -> {
            seen.add(message.getMessageProperties().getReplyTo());
            return message;
        };
        container.setAfterReceivePostProcessors(noteAddress);
        container.start();
        for (String word : List.of("one", "two", "three"))
            assertEquals(word.toUpperCase(), asker.convertSendAndReceive(input, word));
        return next(seen);
    }

    @Test
    public void aTemplateGetsDirectReplies() throws Exception {
        assertTrue(askForReplies(template).startsWith("amq.rabbitmq.reply-to."));
    }

    @Test
    public void aTemplateGetsRepliesThroughTemporaryQueues() throws Exception {
        template.setUseTemporaryReplyQueues(true);
        assertTrue(askForReplies(template).startsWith("amq.gen-"));
    }

    @Test
    public void aPublisherHearsOfReturnsAndRefusalsWithItsConfirms() throws Exception {
        CachingConnectionFactory confirming = factory();
        confirming.setPublisherConfirmType(CachingConnectionFactory.ConfirmType.CORRELATED);
        confirming.setPublisherReturns(true);
        RabbitTemplate publisher = template(confirming);
        publisher.setMandatory(true);
        admin.declareQueue(
            QueueBuilder.durable(id).maxLength(1L).overflow(QueueBuilder.Overflow.rejectPublish).build());
        CorrelationData unrouted = new CorrelationData();
        assertTrue(isConfirmed(publisher, id + ".absent", unrouted));
        assertEquals(312, unrouted.getReturned().getReplyCode());
        assertTrue(isConfirmed(publisher, id, new CorrelationData()));
        assertFalse(isConfirmed(publisher, id, new CorrelationData()));
    }

    private static boolean isConfirmed(RabbitTemplate publisher, String key, CorrelationData fate)
        throws Exception {
        publisher.convertAndSend("", key, "body", fate);
        return fate.getFuture().get(PATIENCE_MS, TimeUnit.MILLISECONDS).isAck();
    }

    @Test
    public void aContainerConsumesAgainWhenItsQueueIsDeletedAndDeclaredAnew() throws Exception {
        SimpleMessageListenerContainer container = container(message -> seen.add(marked(message)));
        container.setFailedDeclarationRetryInterval(100);
        container.setMissingQueuesFatal(false);
        container.start();
        waitUntil("the consumer", () -> admin.getQueueInfo(input).getConsumerCount() == 1);
        admin.deleteQueue(input);
        admin.declareQueue(new Queue(input));
        fill(input, List.of("again"));
        assertEquals("again", next(seen));
    }
}
