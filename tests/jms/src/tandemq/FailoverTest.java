package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Stream;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.TemporaryQueue;
import javax.jms.TransactionRolledBackException;
import javax.jms.XASession;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQDispatcher;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.ActiveMQXAConnection;
import org.apache.activemq.ScheduledMessage;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTopic;
import org.apache.activemq.transport.DefaultTransportListener;
import org.junit.Test;

/**
 * Stock clients while the master is killed. Unless a test says otherwise, they know only the name servers.
 */
public class FailoverTest extends JmsCase {
    /** The client then shows a repeat to the application, in place of dead-lettering it. */
    private static final String SHOW_REPEATS = "jms.checkForDuplicates=false";

    private final Queue output = new ActiveMQQueue(id + ".output");

    @Override
    String url() throws Exception {
        return Rig.failover();
    }

    /** Returns once the connections are back, and the new master knows their consumers. */
    private void failOver(ActiveMQConnection... others) throws Exception {
        List<ActiveMQConnection> all = new ArrayList<>(List.of(others));
        all.add(connection);
        List<CountDownLatch> interruptions = new ArrayList<>();
        for (ActiveMQConnection each : all) {
            CountDownLatch interrupted = new CountDownLatch(1);
            interruptions.add(interrupted);
            each.addTransportListener(new DefaultTransportListener() {
                @Override
                public void transportInterupted() {
                    interrupted.countDown();
                }
            });
        }
        Rig.killMaster();
        for (CountDownLatch interrupted : interruptions)
            interrupted.await();
        for (ActiveMQConnection each : all)
            roundTrip(each);
    }

    /** Sends all the time, through two kills: the second shows that the first has left a way back. */
    private void checkSendsThroughKills(String url) throws Exception {
        Session sender = session(connectTo(url), Session.AUTO_ACKNOWLEDGE);
        MessageProducer sending = sender.createProducer(queue);
        AtomicInteger confirmed = new AtomicInteger();
        AtomicBoolean stop = new AtomicBoolean();
        Future<?> work = inBackground(() -> {
            for (; !stop.get(); confirmed.incrementAndGet())
                sending.send(sender.createTextMessage("" + confirmed.get()));
            return null;
        });
        for (int kills = 0; kills <= 2; kills++) {
            if (kills > 0)
                Rig.killMaster();
            int before = confirmed.get();
            waitUntil("confirms", () -> confirmed.get() > before + 5 || work.isDone());
        }
        stop.set(true);
        work.get();
        expectOnly(consumer(queue, SHOW_REPEATS), queue, numbered(confirmed.get()));
    }

    @Test
    @OnlyTandemQ("ActiveMQ has no name servers")
    public void withNameServersAloneEachSendIsStoredOnce() throws Exception {
        checkSendsThroughKills(Rig.discovery());
    }

    @Test
    public void withBothBrokersEachSendIsStoredOnce() throws Exception {
        checkSendsThroughKills(Rig.brokers(Rig.slave(), Rig.master()));
    }

    @Test
    public void withAPriorityBackupEachSendIsStoredOnce() throws Exception {
        checkSendsThroughKills(withOptions(Rig.brokers(Rig.master(), Rig.slave()), "priorityBackup=true"));
    }

    @Test
    public void consumersGoOnAndWhatWasSeenComesMarked() throws Exception {
        Queue marked = new ActiveMQQueue("marked." + id);
        send(marked, "acknowledged", "seen");
        ActiveMQConnection other = connect(SHOW_REPEATS);
        MessageConsumer consumer = session(other, Session.CLIENT_ACKNOWLEDGE).createConsumer(marked);
        MessageConsumer puller = consumer(output, prefetch(0));
        Future<Message> pulled = inBackground(puller::receive);
        expect(consumer, "acknowledged").acknowledge();
        expect(consumer, "seen");
        roundTrip(other);
        failOver(other);
        assertTrue(expect(consumer, "seen").getJMSRedelivered());
        expectOnly(consumer, marked);
        send(output, "pulled");
        assertEquals("pulled", body(pulled.get()));
    }

    @Test
    public void durableSubscriptionsKeepTheirBacklogsAndSelectors() throws Exception {
        ActiveMQConnection owner = connect("jms.clientID=" + id);
        Session subscriber = session(owner, Session.AUTO_ACKNOWLEDGE);
        subscriber.createDurableSubscriber(topic, "away", mine(), false).close();
        subscriber.createDurableSubscriber(topic, "deleted").close();
        MessageConsumer present = subscriber.createDurableSubscriber(topic, "present");
        send(topic, "before");
        expect(present, "before");
        subscriber.unsubscribe("deleted");
        failOver(owner);
        producer.send(topic, session.createTextMessage("unselected"));
        send(topic, "after");
        expectOnly(present, topic, "unselected", "after");
        expect(subscriber.createDurableSubscriber(topic, "away", mine(), false), "before", "after", MARKER);
        assertThrows(InvalidDestinationException.class, () -> subscriber.unsubscribe("deleted"));
    }

    @Test
    public void subscribersTemporaryQueuesAndVirtualTopicsGoOn() throws Exception {
        ActiveMQConnection owner = connect();
        Session other = session(owner, Session.AUTO_ACKNOWLEDGE);
        MessageConsumer subscriber = other.createConsumer(topic);
        TemporaryQueue temporary = other.createTemporaryQueue();
        MessageConsumer replies = other.createConsumer(temporary);
        Queue virtual = new ActiveMQQueue("Consumer.A.VirtualTopic." + id);
        other.createConsumer(virtual).close();
        send(new ActiveMQTopic("VirtualTopic." + id), "before");
        failOver(owner);
        expectOnly(subscriber, topic);
        waitUntil("the advisory", () -> !connection.isDeleted((ActiveMQDestination)temporary));
        expectOnly(replies, temporary);
        send(new ActiveMQTopic("VirtualTopic." + id), "after");
        expectQueue(virtual, "before", "after");
    }

    /** A name server's hang-up is a second interruption, while the client has not finished with the first. */
    @Test
    @OnlyTandemQ("it has no name servers")
    public void aListenerThatIsBusyThroughAnOutageGetsMore() throws Exception {
        // With one broker the addresses stay the same. New ones would wake the client before the hang-up.
        Rig.killMaster();
        ActiveMQConnection owner = connect();
        CountDownLatch busy = new CountDownLatch(1);
        CountDownLatch release = new CountDownLatch(1);
        CountDownLatch served = new CountDownLatch(1);
        session(owner, Session.AUTO_ACKNOWLEDGE).createConsumer(queue).setMessageListener(message -> {
            try {
                busy.countDown();
                release.await();
                if (body(message).equals("after"))
                    served.countDown();
            } catch (InterruptedException | JMSException e) {
                throw new IllegalStateException(e);
            }
        });
        send(queue, "before");
        busy.await();
        Rig.restartMaster();
        roundTrip(owner);
        release.countDown();
        send(queue, "after");
        assertTrue("the listener got nothing more", served.await(PATIENCE_MS, TimeUnit.MILLISECONDS));
    }

    @Test
    @OnlyTandemQ("ActiveMQ loses what waits for a subscriber or in a temporary queue")
    public void subscribersAndTemporaryQueuesKeepWhatWaitsForThem() throws Exception {
        ActiveMQConnection owner = connect(prefetch(0));
        Session other = session(owner, Session.AUTO_ACKNOWLEDGE);
        MessageConsumer subscriber = other.createConsumer(topic);
        TemporaryQueue temporary = other.createTemporaryQueue();
        send(other, topic, "published");
        send(other, temporary, "reply");
        failOver(owner);
        expectOnly(subscriber, topic, "published");
        expect(other.createConsumer(temporary), "reply");
    }

    @Test
    public void anOpenTransactionThatOnlySentCarriesOn() throws Exception {
        ActiveMQConnection other = connect();
        Session transacted = session(other, Session.SESSION_TRANSACTED);
        MessageProducer sender = transacted.createProducer(queue);
        sender.send(text("before"));
        roundTrip(other);
        failOver(other);
        sender.send(text("after"));
        transacted.commit();
        expectOnly(consumer(queue, SHOW_REPEATS), queue, "before", "after");
    }

    @Test
    public void anOpenTransactionThatConsumedIsRolledBackWhole() throws Exception {
        send(queue, "input");
        ActiveMQConnection other = connect(redeliveries(6));
        Session transacted = session(other, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = transacted.createConsumer(queue);
        expect(consumer, "input");
        send(transacted, output, "first attempt");
        failOver(other);
        assertThrows(TransactionRolledBackException.class, transacted::commit);
        assertTrue(expect(consumer, "input").getJMSRedelivered());
        send(transacted, output, "second attempt");
        transacted.commit();
        other.close();
        expectQueue(queue);
        expectQueue(output, "second attempt");
    }

    @Test
    @OnlyTandemQ("it rests on the order in which the new master delivers")
    public void afterARollbackTheClientFollowsTheNewMastersOrder() throws Exception {
        send(queue, "a", "b", "c", "d", "e");
        ActiveMQConnection rival = connectTo(withOptions(Rig.master(), prefetch(0)));
        expect(session(rival, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue), "a", "b");
        ActiveMQConnection other = connect(redeliveries(6));
        Session transacted = session(other, Session.SESSION_TRANSACTED);
        ActiveMQMessageConsumer consumer = (ActiveMQMessageConsumer)transacted.createConsumer(queue);
        expect(consumer, "c");
        waitUntil("the first prefetch", () -> consumer.getMessageSize() == 2);
        failOver(other);
        waitUntil("the second prefetch", () -> consumer.getMessageSize() == 5);
        transacted.rollback();
        expect(consumer, "a", "b", "c", "d");
        transacted.commit();
        other.close();
        expectQueue(queue, "e");
    }

    @Test
    @OnlyTandemQ("ActiveMQ has no native protocol")
    public void aConsumerGoesOnAtOnceWithMessagesOfOtherProtocols() throws Exception {
        ActiveMQConnection other = connect();
        MessageConsumer consumer = session(other, Session.AUTO_ACKNOWLEDGE).createConsumer(queue);
        for (String body : List.of("before", "between", "after")) {
            Rig.tandemq(body + "\n", "send", "queue:" + id);
            /* A client that is busy with a jump in the ids would not get to it for a minute. */
            assertEquals(body,
                         body(inBackground(consumer::receive).get(PATIENCE_MS / 3, TimeUnit.MILLISECONDS)));
            roundTrip(other);
            if (!body.equals("after"))
                failOver(other);
        }
    }

    @Test
    @OnlyTandemQ("ActiveMQ dead-letters what a client rejects")
    public void transactedListenersCommitEachMessageOnce() throws Exception {
        String[] bodies = numbered(600);
        sendMany(queue, bodies);
        ActiveMQConnection worker = connect();
        AtomicInteger commits = new AtomicInteger();
        for (int i = 0; i < 3; i++) {
            Session transacted = session(worker, Session.SESSION_TRANSACTED);
            MessageProducer sender = transacted.createProducer(output);
            transacted.createConsumer(queue).setMessageListener(message -> {
                try {
                    sender.send(transacted.createTextMessage(body(message)));
                    transacted.commit();
                    commits.incrementAndGet();
                } catch (JMSException e) {
                    /* It is rolled back, and comes again. */
                }
            });
        }
        for (int kills = 1; kills <= 2; kills++) {
            int wanted = 50 * kills;
            waitUntil("commits", () -> commits.get() >= wanted);
            Rig.killMaster();
        }
        MessageConsumer results = consumer(output);
        assertEquals(Stream.of(bodies).sorted().toList(), receiveSorted(results, bodies.length));
        worker.close();
        expectOnly(results, output);
        expectQueue(queue);
        assertEquals(List.of(), browse(DEAD_LETTERS, mine()));
    }

    @Test
    @OnlyTandemQ("ActiveMQ dead-letters what a client rejects")
    public void whatATransactedClientMistakesForADuplicateComesAgain() throws Exception {
        ActiveMQConnection other = connect();
        Session transacted = session(other, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = transacted.createConsumer(queue);
        send(queue, "first");
        expect(consumer, "first");
        transacted.commit();
        consumer.close();
        roundTrip(other);

        send(queue, "second");
        Session peeking = newSession(Session.CLIENT_ACKNOWLEDGE);
        Message seen = expect(peeking.createConsumer(queue), "second");
        peeking.close();
        /* In the field, a race between a rollback and a delivery leaves this memory behind. */
        Method remember = ActiveMQConnection.class.getDeclaredMethod(
            "isDuplicate", ActiveMQDispatcher.class, org.apache.activemq.command.Message.class);
        remember.setAccessible(true);
        remember.invoke(other, consumer, seen);

        Message again = expect(transacted.createConsumer(queue), "second");
        assertEquals(seen.getJMSMessageID(), again.getJMSMessageID());
        assertTrue(again.getJMSRedelivered());
        transacted.commit();
        other.close();
        expectQueue(queue);
    }

    /** Consumes a message with the branch's name, and sends one. */
    private Branch prepare(XASession xa, String name) throws Exception {
        Branch branch = new Branch(id, name);
        send(queue, name);
        MessageConsumer consumer = xa.createConsumer(queue);
        branch.enclose(xa.getXAResource(), () -> {
            expect(consumer, name);
            send(xa, output, name);
        });
        assertEquals(XAResource.XA_OK, xa.getXAResource().prepare(branch));
        return branch;
    }

    private Branch prepareAndLeave(String name) throws Exception {
        ActiveMQXAConnection leaver = connectXa();
        Branch branch = prepare(leaver.createXASession(), name);
        leaver.close();
        return branch;
    }

    @Test
    public void preparedBranchesAreRecoveredAndEnded() throws Exception {
        Branch committed = prepareAndLeave("committed");
        Branch undone = prepareAndLeave("undone");
        failOver();
        XAResource resource = connectXa().createXASession().getXAResource();
        assertTrue(committed.isPreparedAt(resource) && undone.isPreparedAt(resource));
        expectQueue(queue);
        expectQueue(output);
        resource.commit(committed, false);
        resource.rollback(undone);
        failOver();
        assertFalse(committed.isPreparedAt(resource) || undone.isPreparedAt(resource));
        expectQueue(queue, "undone");
        expectQueue(output, "committed");
    }

    @Test
    public void aPreparedBranchThatItsClientReplaysCommitsOnce() throws Exception {
        ActiveMQXAConnection other = connectXa();
        XASession xa = other.createXASession();
        Branch branch = new Branch(id);
        branch.enclose(xa.getXAResource(), () -> send(xa, output, "once"));
        xa.getXAResource().prepare(branch);
        failOver(other);
        xa.getXAResource().commit(branch, false);
        expectOnly(consumer(output, SHOW_REPEATS), output, "once");
    }

    @Test
    @OnlyTandemQ("ActiveMQ's scheduler may fire early, and twice after a crash")
    public void delayedMessagesThatFallDueInTheGapAllComeAndNoneEarly() throws Exception {
        long[] delays = {100, 300, 600, 1500};
        for (long delay : delays)
            producer.send(queue, text("" + delay, ScheduledMessage.AMQ_SCHEDULED_DELAY, delay, "sent",
                                      System.currentTimeMillis()));
        producer.send(queue, text("tomorrow", ScheduledMessage.AMQ_SCHEDULED_DELAY, 86_400_000L));
        producer.send(output, text("tick", ScheduledMessage.AMQ_SCHEDULED_PERIOD, 300L,
                                   ScheduledMessage.AMQ_SCHEDULED_REPEAT, 3));
        long gapEnd = System.currentTimeMillis() + 600;
        Rig.killBoth();
        waitUntil("some to fall due", () -> System.currentTimeMillis() > gapEnd);
        Rig.restore();
        MessageConsumer consumer = consumer(queue, SHOW_REPEATS);
        for (long delay : delays)
            ScheduleTest.assertElapsed(expect(consumer, "" + delay).getLongProperty("sent"), delay);
        expectOnly(consumer, queue);
        MessageConsumer ticks = consumer(output);
        expect(ticks, "tick", "tick", "tick", "tick");
        expectOnly(ticks, output);
    }

    @Test
    @OnlyTandemQ("ActiveMQ's scheduler may fire early, and twice after a crash")
    public void theNewMasterDeliversWhatTheOldOneScheduled() throws Exception {
        long sent = System.currentTimeMillis();
        producer.send(queue, text("delayed", ScheduledMessage.AMQ_SCHEDULED_DELAY, 700L));
        failOver();
        MessageConsumer consumer = consumer(queue, SHOW_REPEATS);
        expect(consumer, "delayed");
        ScheduleTest.assertElapsed(sent, 700);
        expectOnly(consumer, queue);
    }

    @Test
    @OnlyTandemQ("ActiveMQ forgets delivery counts, and has no limit of its own")
    public void aPoisonMessagesCountSurvivesAndItIsDeadLetteredOnce() throws Exception {
        Queue limited = new ActiveMQQueue("limit." + id);
        send(limited, "poison", "innocent");
        for (int count = 1; count <= 3; count++) {
            ActiveMQConnection victim = connectTo(withOptions(Rig.master(), prefetch(0)));
            expectDelivery(session(victim, Session.CLIENT_ACKNOWLEDGE).createConsumer(limited), "poison",
                           count);
            crash(victim);
            String counted = "JMSXDeliveryCount > " + count;
            waitUntil("the count",
                      () -> browse(limited, counted).size() + browse(DEAD_LETTERS, mine()).size() > 0);
            if (count > 1)
                failOver();
        }
        expectQueue(limited, "innocent");
        expectOnly(deadLetters(), DEAD_LETTERS, "poison");
    }

    @Test
    @OnlyTandemQ("ActiveMQ forgets delivery counts")
    public void theCountOfCleanClosesSurvives() throws Exception {
        send(queue, "peeked");
        for (int count = 1; count <= 7; count++) {
            ActiveMQConnection peeker = connect();
            expectDelivery(session(peeker, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue), "peeked",
                           count);
            peeker.close();
            if (count == 5)
                failOver();
            if (count == 6) {
                Rig.killBoth();
                Rig.restore();
            }
        }
    }
}
