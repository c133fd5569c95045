package tandemq;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Queue;
import javax.jms.XASession;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import org.apache.activemq.ActiveMQXAConnection;
import org.apache.activemq.command.ActiveMQQueue;
import org.junit.Before;
import org.junit.Test;

/** XA branches. */
public class XaTest extends JmsCase {
    private final Queue output = new ActiveMQQueue(id + ".output");
    private final Branch branch = new Branch(id);
    private ActiveMQXAConnection xaConnection;
    private XASession xa;
    private XAResource resource;

    @Before
    public void openXa() throws Exception {
        xaConnection = connectXa(redeliveries(6));
        xa = xaConnection.createXASession();
        resource = xa.getXAResource();
    }

    private MessageConsumer consumeAndSend() throws Exception {
        send(queue, "input");
        MessageConsumer consumer = xa.createConsumer(queue);
        branch.enclose(resource, () -> {
            expect(consumer, "input");
            send(xa, output, "output");
        });
        return consumer;
    }

    /** Returns another connection's resource. */
    private XAResource prepareAndDie() throws Exception {
        consumeAndSend();
        assertEquals(XAResource.XA_OK, resource.prepare(branch));
        crash(xaConnection);
        XAResource other = connectXa().createXASession().getXAResource();
        assertTrue(branch.isPreparedAt(other));
        expectQueue(queue);
        expectQueue(output);
        return other;
    }

    private static void expectCode(int code, Branch.Work call) {
        XAException error = assertThrows(XAException.class, call::run);
        assertEquals(error.getMessage(), code, error.errorCode);
    }

    @Test
    public void twoPhasesCommitAllTheWork() throws Exception {
        MessageConsumer consumer = consumeAndSend();
        assertFalse(branch.isPreparedAt(resource));
        assertEquals(XAResource.XA_OK, resource.prepare(branch));
        expectQueue(output);
        resource.commit(branch, false);
        assertFalse(branch.isPreparedAt(resource));
        consumer.close();
        expectQueue(queue);
        expectQueue(output, "output");
    }

    @Test
    public void onePhaseDoesToo() throws Exception {
        MessageConsumer consumer = consumeAndSend();
        resource.commit(branch, true);
        consumer.close();
        expectQueue(queue);
        expectQueue(output, "output");
    }

    private void checkRollback(MessageConsumer consumer) throws Exception {
        resource.rollback(branch);
        Branch again = new Branch(id, "again");
        again.enclose(resource, () -> assertTrue(expect(consumer, "input").getJMSRedelivered()));
        resource.commit(again, true);
        Branch last = new Branch(id, "last");
        last.enclose(resource, () -> expectOnly(consumer, queue));
        resource.commit(last, true);
        consumer.close();
        expectQueue(queue);
        expectQueue(output);
    }

    @Test
    public void aRollbackGivesTheInputBackOnce() throws Exception {
        checkRollback(consumeAndSend());
    }

    @Test
    public void aRollbackAfterThePrepareDoesToo() throws Exception {
        MessageConsumer consumer = consumeAndSend();
        resource.prepare(branch);
        checkRollback(consumer);
    }

    @Test
    public void anotherConnectionCommitsAPreparedBranch() throws Exception {
        prepareAndDie().commit(branch, false);
        expectQueue(queue);
        expectQueue(output, "output");
    }

    @Test
    public void anotherConnectionRollsAPreparedBranchBack() throws Exception {
        prepareAndDie().rollback(branch);
        expect(consumer(queue), "input");
        expectQueue(output);
    }

    @Test
    public void aBranchThatIsNotPreparedDiesWithItsConnection() throws Exception {
        consumeAndSend();
        crash(xaConnection);
        expectDelivery(consumer(queue), "input", 2);
        expectQueue(output);
    }

    @Test
    public void aBranchWithoutWorkIsReadOnly() throws Exception {
        branch.enclose(resource, () -> {});
        assertEquals(XAResource.XA_RDONLY, resource.prepare(branch));
        assertFalse(branch.isPreparedAt(resource));
    }

    @Test
    public void branchesOfOneProducerCommitOutOfOrder() throws Exception {
        MessageProducer sender = xa.createProducer(queue);
        Branch later = new Branch(id, "later");
        branch.enclose(resource, () -> sender.send(text("first")));
        later.enclose(resource, () -> sender.send(text("second")));
        resource.prepare(branch);
        resource.prepare(later);
        resource.commit(later, false);
        expectQueue(queue, "second");
        resource.commit(branch, false);
        expectQueue(queue, "first");
    }

    @Test
    public void aSuspendedBranchResumes() throws Exception {
        resource.start(branch, XAResource.TMNOFLAGS);
        send(xa, queue, "a");
        resource.end(branch, XAResource.TMSUSPEND);
        resource.start(branch, XAResource.TMRESUME);
        send(xa, queue, "b");
        resource.end(branch, XAResource.TMSUCCESS);
        resource.commit(branch, true);
        expectQueue(queue, "a", "b");
    }

    @Test
    public void aSecondConnectionJoinsABranch() throws Exception {
        XASession second = connectXa().createXASession();
        assertTrue(resource.isSameRM(second.getXAResource()));
        branch.enclose(resource, () -> send(xa, queue, "a"));
        second.getXAResource().start(branch, XAResource.TMJOIN);
        send(second, queue, "b");
        second.getXAResource().end(branch, XAResource.TMSUCCESS);
        resource.prepare(branch);
        resource.commit(branch, false);
        expectQueue(queue, "a", "b");
    }

    @Test
    public void anUnknownXidIsReportedAsSuch() throws Exception {
        expectCode(Rig.differs(XAException.XAER_NOTA, XAException.XAER_RMFAIL),
                   () -> resource.prepare(branch));
        expectCode(XAException.XAER_NOTA, () -> resource.commit(branch, false));
        expectCode(XAException.XAER_NOTA, () -> resource.rollback(branch));
    }

    @Test
    public void aBranchThatWasNeverPreparedCanBeForgotten() throws Exception {
        branch.enclose(resource, () -> send(xa, queue, "forgotten"));
        resource.forget(branch);
        expectQueue(queue);
    }
}
