package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNotEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.TransactionRolledBackException;
import javax.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQMessageConsumer;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.ActiveMQXAConnection;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.transport.DefaultTransportListener;
import org.junit.Test;

/** What a failover client gets again after its connection was cut, and what it may commit of that. */
@OnlyTandemQ("ActiveMQ loses, doubles or dead-letters these messages")
public class RepeatTest extends JmsCase {
    private static final String INDIVIDUALLY = "jms.transactedIndividualAck=true";
    private static final int REFUSALS_MAX = 3;

    private final Queue output = new ActiveMQQueue(id + ".output");
    private int branches;

    @Override
    String url() throws Exception {
        return Rig.brokers(Rig.master(), Rig.master());
    }

    /** Returns once the connection is back. */
    private static void cut(ActiveMQConnection victim) throws Exception {
        CountDownLatch resumed = new CountDownLatch(1);
        victim.addTransportListener(new DefaultTransportListener() {
            @Override
            public void transportResumed() {
                resumed.countDown();
            }
        });
        crash(victim);
        resumed.await();
        roundTrip(victim);
    }

    private interface Attempt {
        void run() throws Exception;
    }

    /** Tries until the work commits, as an application does. */
    private static void insist(Attempt attempt) throws Exception {
        for (int refusals = 0;; refusals++) {
            try {
                attempt.run();
                return;
            } catch (TransactionRolledBackException | XAException e) {
                if (refusals == REFUSALS_MAX)
                    throw e;
            }
        }
    }

    private void pass(Session through, MessageConsumer from, int count) throws JMSException {
        for (int i = 0; i < count; i++)
            send(through, output, body(receive(from)));
    }

    private void relay(Session transacted, MessageConsumer from, int count) throws Exception {
        insist(() -> {
            pass(transacted, from, count);
            transacted.commit();
        });
    }

    private void relayInBranch(XASession xa, MessageConsumer from) throws Exception {
        insist(() -> {
            Branch branch = new Branch(id, "" + ++branches);
            try {
                branch.enclose(xa.getXAResource(), () -> pass(xa, from, 1));
                xa.getXAResource().prepare(branch);
            } catch (XAException e) {
                xa.getXAResource().rollback(branch);
                throw e;
            }
            xa.getXAResource().commit(branch, false);
        });
    }

    private void expectEachRelayedOnce(String... bodies) throws Exception {
        MessageConsumer consumer = consumer(output);
        assertEquals(List.of(bodies), receiveSorted(consumer, bodies.length));
        expectOnly(consumer, output);
        consumer.close();
        expectQueue(queue);
        assertEquals(List.of(), browse(DEAD_LETTERS, mine()));
    }

    /** The first message is held by a rival for a while, so the rest overtakes it. */
    private void sendWithTheFirstLate(String first, String... others) throws Exception {
        Session rival = newSession(Session.CLIENT_ACKNOWLEDGE, prefetch(1));
        MessageConsumer holder = rival.createConsumer(new ActiveMQQueue(id + "?consumer.priority=10"));
        send(queue, first);
        waitUntil("the prefetch", () -> ((ActiveMQMessageConsumer)holder).getMessageSize() == 1);
        send(queue, others);
        rival.close();
    }

    @Test
    public void aRangeWithTheSameEndsAndCountAsBeforeTheCutTakesNoOtherMessage() throws Exception {
        ActiveMQConnection worker = connect(redeliveries(6));
        Session transacted = session(worker, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = transacted.createConsumer(queue);
        sendWithTheFirstLate("1", "2");
        expect(consumer, "2", "1");
        sendWithTheFirstLate("3", "4");
        expect(consumer, "4", "3");
        cut(worker);
        assertThrows(TransactionRolledBackException.class, transacted::commit);
        relay(transacted, consumer, 3);
        relay(transacted, consumer, 1);
        worker.close();
        expectEachRelayedOnce("1", "2", "3", "4");
    }

    @Test
    public void aCopyThatWaitsOutItsRedeliveryDelayIsNotCommittedBesideTheRepeat() throws Exception {
        send(queue, "a", "b");
        ActiveMQConnection worker = connect();
        Session transacted = session(worker, Session.SESSION_TRANSACTED);
        MessageConsumer consumer = transacted.createConsumer(queue);
        expect(consumer, "a");
        transacted.rollback();
        cut(worker);
        relay(transacted, consumer, 1);
        relay(transacted, consumer, 1);
        worker.close();
        expectEachRelayedOnce("a", "b");
    }

    @Test
    public void theSessionsOfOneConnectionAllGoOn() throws Exception {
        ActiveMQConnection worker = connect(prefetch(1));
        List<Session> sessions = new ArrayList<>();
        List<MessageConsumer> consumers = new ArrayList<>();
        for (String name : List.of("a", "b", "c")) {
            Session transacted = session(worker, Session.SESSION_TRANSACTED);
            sessions.add(transacted);
            consumers.add(transacted.createConsumer(queue, "name = '" + name + "'"));
            producer.send(queue, text(name, "name", name));
            expect(consumers.get(consumers.size() - 1), name);
        }
        cut(worker);
        for (int i = 0; i < sessions.size(); i++) {
            assertThrows(TransactionRolledBackException.class, sessions.get(i)::commit);
            relay(sessions.get(i), consumers.get(i), 1);
        }
        worker.close();
        expectEachRelayedOnce("a", "b", "c");
    }

    /** The client forgets a branch's messages when it starts the next, so it misses a later rollback. */
    private Branch missARollback(XASession xa, MessageConsumer consumer) throws Exception {
        Branch undone = new Branch(id, "undone");
        Branch next = new Branch(id, "next");
        send(queue, "a", "b");
        undone.enclose(xa.getXAResource(), () -> pass(xa, consumer, 1));
        xa.getXAResource().prepare(undone);
        xa.getXAResource().start(next, XAResource.TMNOFLAGS);
        xa.getXAResource().rollback(undone);
        return next;
    }

    @Test
    public void aBranchDoesNotConsumeWhatAnEarlierOneRolledBackUnnoticed() throws Exception {
        ActiveMQXAConnection worker = connectXa();
        XASession xa = worker.createXASession();
        MessageConsumer consumer = xa.createConsumer(queue);
        Branch next = missARollback(xa, consumer);
        pass(xa, consumer, 1);
        xa.getXAResource().end(next, XAResource.TMSUCCESS);
        assertThrows(XAException.class, () -> xa.getXAResource().prepare(next));
        relayInBranch(xa, consumer);
        relayInBranch(xa, consumer);
        worker.close();
        expectEachRelayedOnce("a", "b");
    }

    @Test
    public void norDoesItWithIndividualAcknowledgementsAfterACut() throws Exception {
        ActiveMQXAConnection worker = connectXa(INDIVIDUALLY);
        XASession xa = worker.createXASession();
        MessageConsumer consumer = xa.createConsumer(queue);
        Branch next = missARollback(xa, consumer);
        xa.getXAResource().end(next, XAResource.TMSUCCESS);
        xa.getXAResource().commit(next, true);
        cut(worker);
        relayInBranch(xa, consumer);
        relayInBranch(xa, consumer);
        worker.close();
        expectEachRelayedOnce("a", "b");
    }

    @Test
    public void whatWasNotAcknowledgedComesAgainMarkedAndUnderItsId() throws Exception {
        for (int mode : new int[] {Session.CLIENT_ACKNOWLEDGE, ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE}) {
            Message sent = text("order");
            producer.send(queue, sent);
            ActiveMQConnection worker = connect();
            MessageConsumer consumer = session(worker, mode).createConsumer(queue);
            assertEquals(sent.getJMSMessageID(), expect(consumer, "order").getJMSMessageID());
            cut(worker);
            Message again = expect(consumer, "order");
            assertTrue(again.getJMSRedelivered());
            assertEquals(sent.getJMSMessageID(), again.getJMSMessageID());
            again.acknowledge();
            worker.close();
            expectEachRelayedOnce();
        }
    }

    @Test
    public void aMessageThatIsOnlyPrefetchedThroughManyCutsIsNoDeadLetter() throws Exception {
        Queue limited = new ActiveMQQueue("limit." + id);
        send(limited, "patient");
        ActiveMQConnection worker = connect();
        ActiveMQMessageConsumer consumer =
            (ActiveMQMessageConsumer)session(worker, Session.AUTO_ACKNOWLEDGE).createConsumer(limited);
        for (int cuts = 0; cuts < 8; cuts++) {
            waitUntil("the prefetch", () -> consumer.getMessageSize() == 1);
            cut(worker);
        }
        expectOnly(consumer, limited, "patient");
    }

    @Test
    public void withOpenWire9OnlyARepeatHasANewId() throws Exception {
        Message sent = text("order");
        producer.send(queue, sent);
        ActiveMQConnection worker = connect("nested.wireFormat.version=9");
        assertEquals(9, worker.getProtocolVersion());
        MessageConsumer consumer = session(worker, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue);
        assertEquals(sent.getJMSMessageID(), expect(consumer, "order").getJMSMessageID());
        cut(worker);
        Message again = expect(consumer, "order");
        assertNotEquals(sent.getJMSMessageID(), again.getJMSMessageID());
        again.acknowledge();
        worker.close();
        expectEachRelayedOnce();
    }
}
