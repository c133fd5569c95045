package tandemq;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import javax.jms.BytesMessage;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.ResourceAllocationException;
import javax.jms.Session;
import javax.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.command.ActiveMQQueue;

/** One JMS application of the fault run. A role's method is one round. */
final class Actor {
    private static final int RECEIVE_WAIT_MS = 20;
    private static final int PAUSE_MAX_MS = 30;
    private static final int BATCH_MAX = 8;
    private static final int ROUNDS_PER_SUBSCRIPTION = 100;
    private static final int URGENT = 7;

    final ActiveMQConnection connection;
    private final String name;
    private final Habits habits;
    private final List<String> queues; /* the first is consumed, or else sent to */
    private final Recorder recorder;
    private final Random random;
    private Session session;
    private MessageProducer producer;
    private MessageConsumer consumer;

    /* Of the transaction at hand. */
    private long listenersOperation;
    private final Set<String> taken = new HashSet<>();
    private boolean hasRepeat;

    Actor(String name, Habits habits, List<String> queues, Recorder recorder, long seed, String url)
        throws JMSException {
        this.name = name;
        this.habits = habits;
        this.queues = queues;
        this.recorder = recorder;
        random = new Random(seed);
        connection = habits.connect(url);
    }

    void play(AtomicBoolean stop) throws Exception {
        connection.start();
        while (!stop.get()) {
            if (session == null)
                open();
            if (habits.has("listens")) {
                Thread.sleep(PAUSE_MAX_MS);
                continue;
            }
            switch (habits.role()) {
            case "rush":
                produce(false);
                break;
            case "produce":
                produce(true);
                break;
            case "consume":
                consume();
                break;
            case "transact":
                transact();
                break;
            case "xa":
                transactInXa();
                break;
            default:
                throw new IllegalArgumentException("no such role: " + habits.role());
            }
            /* A fresh subscription tells the checker that later deliveries were not lying in a buffer. */
            if (consumer != null && oneIn(ROUNDS_PER_SUBSCRIPTION))
                close();
        }
        close();
        if (listenersOperation != 0)
            recorder.end(listenersOperation, Recorder.Outcome.FAILED);
    }

    private boolean oneIn(int count) {
        return random.nextInt(count) == 0;
    }

    /** A message that the application itself rolls back again and again would rightly be dead-lettered. */
    private boolean wantsRollback() {
        return !hasRepeat && oneIn(6);
    }

    private void pauseBriefly() throws InterruptedException {
        Thread.sleep(random.nextInt(PAUSE_MAX_MS));
    }

    private void open() throws JMSException, IOException {
        session = connection.createSession(habits.isTransacted(), habits.acknowledgement());
        producer = session.createProducer(null);
        if (!habits.isTransacted() && !habits.has("consume"))
            return;
        recorder.subscribe(queues.get(0), habits.acknowledgement() != Session.AUTO_ACKNOWLEDGE);
        consumer = session.createConsumer(new ActiveMQQueue(queues.get(0)));
        if (habits.has("listens"))
            consumer.setMessageListener(this::listen);
    }

    private void close() throws JMSException {
        if (session != null)
            session.close();
        session = null;
        consumer = null;
    }

    private void note(long operation, Exception error) {
        System.err.println(name + ", operation " + operation + ": " + error);
    }

    /** Listener containers replace their session after an error. */
    private void goOnAfterError() throws JMSException {
        if (!habits.has("stays"))
            close();
    }

    private void send(long operation, String queue) throws JMSException, IOException {
        BytesMessage message = session.createBytesMessage();
        message.writeBytes(recorder.send(operation, queue, random));
        int priority = habits.has("urgent") && oneIn(3) ? URGENT : Message.DEFAULT_PRIORITY;
        producer.send(new ActiveMQQueue(queue), message, DeliveryMode.PERSISTENT, priority, 0);
    }

    private void produce(boolean pauses) throws Exception {
        long operation = recorder.newOperation();
        try {
            send(operation, queues.get(0));
            recorder.end(operation, Recorder.Outcome.OK);
        } catch (ResourceAllocationException e) {
            recorder.end(operation, Recorder.Outcome.FAILED);
        }
        if (pauses)
            pauseBriefly();
    }

    /** The client never learns whether an acknowledgement outside a transaction was stored. */
    private void noteAcknowledgement(List<String> names) throws IOException {
        long operation = recorder.newOperation();
        for (String received : names)
            recorder.acknowledge(operation, received);
        recorder.end(operation, Recorder.Outcome.UNKNOWN);
    }

    private void consume() throws Exception {
        boolean isAutomatic = habits.acknowledgement() == Session.AUTO_ACKNOWLEDGE;
        List<Message> messages = new ArrayList<>();
        List<String> names = new ArrayList<>();
        /* Client 5.17 tells the broker nothing of a first recover, so only the client can mark those. */
        boolean mayRecover = !isAutomatic && oneIn(6);
        for (int wanted = isAutomatic ? 1 : 1 + random.nextInt(BATCH_MAX); messages.size() < wanted;) {
            Message message = consumer.receive(RECEIVE_WAIT_MS);
            if (message == null)
                break;
            messages.add(message);
            mayRecover &= !message.getJMSRedelivered();
            while (!mayRecover && names.size() < messages.size())
                names.add(recorder.receive(queues.get(0), messages.get(names.size())));
        }
        if (messages.isEmpty())
            return;
        if (mayRecover) {
            session.recover();
            return;
        }
        noteAcknowledgement(names);
        for (Message message : messages)
            message.acknowledge();
    }

    private long begin() throws IOException {
        taken.clear();
        hasRepeat = false;
        return recorder.begin();
    }

    /** For each message that it takes it sends one to the second queue. */
    private void take(long operation, Message message) throws JMSException, IOException {
        String received = recorder.receive(queues.get(0), message);
        hasRepeat |= message.getJMSRedelivered();
        if (taken.add(received))
            recorder.acknowledge(operation, received);
        send(operation, queues.get(1));
    }

    /** In the end it sends one to the third queue. */
    private void consumeAndSend(long operation) throws Exception {
        for (int wanted = 1 + random.nextInt(BATCH_MAX); taken.size() < wanted;) {
            Message message = taken.isEmpty() ? consumer.receive(RECEIVE_WAIT_MS) : consumer.receiveNoWait();
            if (message == null)
                break;
            take(operation, message);
        }
        if (oneIn(4))
            pauseBriefly(); /* so that faults also meet transactions that are half written */
        send(operation, queues.get(2));
    }

    /** The client reports a commit in doubt as a rollback. */
    private void end(long operation, boolean commits) throws JMSException, IOException {
        Recorder.Outcome outcome = commits ? Recorder.Outcome.UNKNOWN : Recorder.Outcome.FAILED;
        try {
            if (commits)
                session.commit();
            else
                session.rollback();
            outcome = commits ? Recorder.Outcome.OK : outcome;
        } catch (JMSException e) {
            note(operation, e);
            goOnAfterError();
        }
        recorder.end(operation, outcome);
    }

    private void transact() throws Exception {
        long operation = begin();
        boolean hasFailed = false;
        try {
            consumeAndSend(operation);
        } catch (JMSException e) {
            note(operation, e);
            hasFailed = true;
        }
        end(operation, !hasFailed && !wantsRollback());
    }

    private void listenInTransaction(Message message) throws JMSException, IOException {
        long operation = listenersOperation = listenersOperation != 0 ? listenersOperation : begin();
        boolean hasFailed = false;
        try {
            take(operation, message);
        } catch (JMSException e) {
            note(operation, e);
            hasFailed = true;
        }
        if (!hasFailed && !oneIn(3))
            return;
        listenersOperation = 0;
        end(operation, !hasFailed && !wantsRollback());
    }

    private void listen(Message message) {
        try {
            if (habits.isTransacted())
                listenInTransaction(message);
            else
                noteAcknowledgement(List.of(recorder.receive(queues.get(0), message)));
        } catch (JMSException e) {
            throw new IllegalStateException(e);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Plays the transaction manager too. Only a one-phase commit can stay in doubt. */
    private void transactInXa() throws Exception {
        long operation = begin();
        XAResource resource = ((XASession)session).getXAResource();
        Branch branch = new Branch(name + ":" + operation);
        Recorder.Outcome decision = Recorder.Outcome.FAILED;
        try {
            branch.enclose(resource, () -> consumeAndSend(operation));
            if (oneIn(5)) {
                decision = Recorder.Outcome.UNKNOWN;
                resource.commit(branch, true);
                decision = Recorder.Outcome.OK;
            } else {
                resource.prepare(branch);
                if (oneIn(2))
                    pauseBriefly(); /* so that faults meet prepared branches */
                decision = wantsRollback() ? Recorder.Outcome.FAILED : Recorder.Outcome.OK;
                finish(resource, branch, decision);
            }
        } catch (JMSException | XAException e) {
            note(operation, e);
            recover(resource, branch, decision, operation);
            goOnAfterError();
        }
        recorder.end(operation, decision);
    }

    private static void finish(XAResource resource, Branch branch, Recorder.Outcome decision)
        throws XAException {
        if (decision == Recorder.Outcome.OK)
            resource.commit(branch, false);
        else
            resource.rollback(branch);
    }

    /**
     * A branch that was to commit and is no longer prepared must have committed. One whose work has failed is
     * still the session's, until it is ended.
     */
    private void recover(XAResource resource, Branch branch, Recorder.Outcome decision, long operation)
        throws Exception {
        try {
            resource.end(branch, XAResource.TMSUCCESS);
        } catch (XAException e) {
            note(operation, e);
        }
        boolean mayBeOpen = decision != Recorder.Outcome.OK;
        for (; mayBeOpen || branch.isPreparedAt(resource); mayBeOpen = false) {
            try {
                finish(resource, branch, decision);
            } catch (XAException e) {
                note(operation, e);
                pauseBriefly();
            }
        }
    }
}
