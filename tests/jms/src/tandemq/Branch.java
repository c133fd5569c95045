package tandemq;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** An xid. */
record Branch(String global, String qualifier) implements Xid {
    Branch(String global) {
        this(global, "branch");
    }

    @Override
    public int getFormatId() {
        return 7;
    }

    @Override
    public byte[] getGlobalTransactionId() {
        return global.getBytes(StandardCharsets.UTF_8);
    }

    @Override
    public byte[] getBranchQualifier() {
        return qualifier.getBytes(StandardCharsets.UTF_8);
    }

    boolean isPreparedAt(XAResource resource) throws XAException {
        return Arrays.stream(resource.recover(XAResource.TMSTARTRSCAN)).anyMatch(this::isSame);
    }

    private boolean isSame(Xid other) {
        return other.getFormatId() == getFormatId() &&
            Arrays.equals(other.getGlobalTransactionId(), getGlobalTransactionId()) &&
            Arrays.equals(other.getBranchQualifier(), getBranchQualifier());
    }

    interface Work {
        void run() throws Exception;
    }

    /** Does the work between start and end. */
    void enclose(XAResource resource, Work work) throws Exception {
        resource.start(this, XAResource.TMNOFLAGS);
        work.run();
        resource.end(this, XAResource.TMSUCCESS);
    }
}
