package tandemq;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.net.Socket;
import java.net.SocketException;
import java.net.URI;
import org.apache.activemq.command.ActiveMQDestination;
import org.apache.activemq.command.Command;
import org.apache.activemq.command.ConnectionId;
import org.apache.activemq.command.ConnectionInfo;
import org.apache.activemq.command.ConsumerInfo;
import org.apache.activemq.command.ExceptionResponse;
import org.apache.activemq.command.Response;
import org.apache.activemq.command.SessionInfo;
import org.apache.activemq.command.WireFormatInfo;
import org.apache.activemq.openwire.OpenWireFormat;
import org.apache.activemq.openwire.OpenWireFormatFactory;

/** A connection that reads and writes only when it is told to. It uses the stock client's marshallers. */
final class RawClient implements AutoCloseable {
    private final Socket socket;
    private final DataInputStream input;
    private final DataOutputStream output;
    private final OpenWireFormat format;
    private final SessionInfo session;
    private int lastCommand;

    /** An inactivity period of 0 asks for no check. */
    RawClient(String name, long inactivityMs) throws Exception {
        URI address = new URI(Rig.master());
        socket = new Socket(address.getHost(), address.getPort());
        socket.setSoTimeout((int)JmsCase.PATIENCE_MS);
        socket.setTcpNoDelay(true);
        input = new DataInputStream(socket.getInputStream());
        output = new DataOutputStream(socket.getOutputStream());
        OpenWireFormatFactory factory = new OpenWireFormatFactory();
        factory.setMaxInactivityDuration(inactivityMs);
        factory.setMaxInactivityDurationInitalDelay(inactivityMs);
        format = (OpenWireFormat)factory.createWireFormat();
        write(format.getPreferedWireFormatInfo());
        format.renegotiateWireFormat((WireFormatInfo)read());
        ConnectionInfo connection = new ConnectionInfo(new ConnectionId("ID:raw-" + name));
        connection.setClientId(name);
        call(connection);
        session = new SessionInfo(connection, 1);
        call(session);
    }

    void write(Command command) throws IOException {
        var bytes = format.marshal(command);
        output.write(bytes.getData(), bytes.getOffset(), bytes.getLength());
    }

    /** Null once the broker has hung up. */
    Command read() throws IOException {
        try {
            return (Command)format.unmarshal(input);
        } catch (EOFException | SocketException e) {
            return null;
        }
    }

    /** Skips all up to the answer, which must be a success. */
    void call(Command command) throws IOException {
        command.setCommandId(++lastCommand);
        command.setResponseRequired(true);
        write(command);
        for (Command next = read(); next != null; next = read()) {
            if (next instanceof ExceptionResponse refusal)
                throw new IOException(refusal.getException());
            if (next instanceof Response)
                return;
        }
        throw new EOFException("the broker hung up");
    }

    void subscribe(ActiveMQDestination destination, int prefetch) throws IOException {
        ConsumerInfo consumer = new ConsumerInfo(session, lastCommand);
        consumer.setDestination(destination);
        consumer.setPrefetchSize(prefetch);
        consumer.setDispatchAsync(true);
        call(consumer);
    }

    @Override
    public void close() throws IOException {
        socket.close();
    }
}
