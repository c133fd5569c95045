import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyContext;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/**
 * RocketMQ's client: a topic of four queues, and a consumer group for each subscriber. The plan's host is a
 * name server. The client cannot delete a topic, so the broker keeps all that is sent.
 */
final class RocketMqRoute implements Route {
    private static final int PATIENCE_MS = 60_000;
    private static final int PULL_MAX = 256;
    private static final String PROBE = "probe";

    private final Plan plan;
    private final List<Runnable> shutdowns = new ArrayList<>();
    private final List<FutureTask<Void>> starts = new ArrayList<>();
    private final List<MessageQueue> queues;
    private final AtomicLong confirms = new AtomicLong();

    RocketMqRoute(Plan plan) throws Exception {
        this.plan = plan;
        DefaultMQProducer founder = producer();
        check(founder.send(probe()));
        queues = awaitRoute(founder);
        for (MessageQueue queue : queues)
            check(founder.send(probe(), queue));
        shutdowns.remove(0).run();
    }

    private Message probe() {
        return new Message(plan.destination(), PROBE, new byte[1]);
    }

    private List<MessageQueue> awaitRoute(DefaultMQProducer producer) throws Exception {
        for (long deadline = System.currentTimeMillis() + PATIENCE_MS;; Thread.sleep(10)) {
            try {
                return producer.fetchPublishMessageQueues(plan.destination());
            } catch (MQClientException noRoute) {
                if (System.currentTimeMillis() > deadline)
                    throw noRoute;
            }
        }
    }

    private void connect(ClientConfig client, Runnable shutdown) {
        client.setNamesrvAddr(plan.host() + ":9876");
        client.setInstanceName(plan.destination() + "-" + System.nanoTime());
        client.setMqClientApiTimeout(PATIENCE_MS); // a late answer to a heartbeat would close the connection
        shutdowns.add(shutdown);
    }

    private DefaultMQProducer producer() throws MQClientException {
        DefaultMQProducer producer = new DefaultMQProducer("bench");
        connect(producer, producer::shutdown);
        producer.setSendMsgTimeout(PATIENCE_MS);
        producer.setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
        producer.setRetryTimesWhenSendFailed(0);
        producer.setRetryTimesWhenSendAsyncFailed(0);
        producer.start();
        return producer;
    }

    private static void check(SendResult result) {
        if (result.getSendStatus() != SendStatus.SEND_OK)
            throw new IllegalStateException("a send ended with " + result.getSendStatus());
    }

    private SendCallback callback(Outcomes outcomes, long serial) {
        return new SendCallback() {
            @Override
            public void onSuccess(SendResult result) {
                try {
                    check(result);
                    confirms.addAndGet(serial == Bodies.END ? 0 : 1);
                    outcomes.confirmed(serial);
                } catch (IllegalStateException unsafe) {
                    outcomes.failed(unsafe);
                }
            }

            @Override
            public void onException(Throwable cause) {
                outcomes.failed(cause);
            }
        };
    }

    @Override
    public Sender sender(Outcomes outcomes) throws Exception {
        for (FutureTask<Void> start : starts)
            start.get();
        DefaultMQProducer producer = producer();
        check(producer.send(probe())); // it connects
        return (body, serial) -> {
            Message message = new Message(plan.destination(), body);
            if (plan.inFlight() == 1)
                callback(outcomes, serial).onSuccess(producer.send(message));
            else
                producer.send(message, callback(outcomes, serial));
        };
    }

    /** The last message may overtake those of other queues, so it is kept back until they have come. */
    private final class Listener implements MessageListenerConcurrently {
        final Semaphore probes = new Semaphore(0);
        private final Inbox inbox;
        private byte[] last;

        Listener(Inbox inbox) {
            this.inbox = inbox;
        }

        @Override
        public synchronized ConsumeConcurrentlyStatus consumeMessage(List<MessageExt> batch,
                                                                     ConsumeConcurrentlyContext context) {
            for (MessageExt message : batch) {
                byte[] body = message.getBody();
                if (PROBE.equals(message.getTags()))
                    probes.release();
                else if (Bodies.serialOf(body, body.length, plan.size()) == Bodies.END)
                    last = body;
                else
                    inbox.accept(body, body.length, () -> {});
            }
            if (last != null && inbox.received >= confirms.get()) {
                inbox.accept(last, last.length, () -> {});
                last = null;
            }
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        }
    }

    /**
     * A consumer takes seconds to start, so all do that side by side, and the first sender waits for them.
     */
    @Override
    public void subscribe(int index, Inbox inbox) throws Exception {
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(plan.destination() + "-" + index);
        Listener listener = new Listener(inbox);
        connect(consumer, consumer::shutdown);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setConsumeThreadMin(1);
        consumer.setPullBatchSize(PULL_MAX);
        consumer.setConsumeMessageBatchMaxSize(PULL_MAX);
        consumer.setPullThresholdForQueue(plan.prefetch());
        consumer.subscribe(plan.destination(), "*");
        consumer.registerMessageListener(listener);
        FutureTask<Void> start = new FutureTask<>(() -> start(consumer, listener));
        starts.add(start);
        new Thread(start).start();
    }

    private Void start(DefaultMQPushConsumer consumer, Listener listener) throws Exception {
        consumer.start();
        if (!listener.probes.tryAcquire(1 + queues.size(), PATIENCE_MS, TimeUnit.MILLISECONDS))
            throw new TimeoutException("the consumer does not read every queue");
        return null;
    }

    @Override
    public void close() throws InterruptedException {
        List<Thread> ending = shutdowns.stream().map(Thread::new).toList();
        ending.forEach(Thread::start);
        for (Thread thread : ending)
            thread.join();
    }
}
