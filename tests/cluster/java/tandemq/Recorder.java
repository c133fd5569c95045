package tandemq;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.util.Random;
import java.util.zip.Adler32;
import javax.jms.BytesMessage;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.TextMessage;

/** Makes bodies, and writes one client's events in the format that history.py describes. */
final class Recorder {
    private static final int SMALL_BODY_MAX = 400;
    private static final int LARGE_BODY_MAX = 100_000;
    private static final int SMALL_BODIES_PER_LARGE = 300;

    private final String client;
    private final OutputStream file;
    private long operations;
    private long messages;

    Recorder(String client, OutputStream file) {
        this.client = client;
        this.file = file;
    }

    private void record(String event) throws IOException {
        file.write((System.nanoTime() + " " + event + "\n").getBytes(StandardCharsets.UTF_8));
    }

    private static long checksum(byte[] body) {
        Adler32 sum = new Adler32();
        sum.update(body);
        return sum.getValue();
    }

    long newOperation() {
        return ++operations;
    }

    long begin() throws IOException {
        record("begin " + newOperation());
        return operations;
    }

    /** Returns the body to send. */
    byte[] send(long operation, String queue, Random random) throws IOException {
        String name = client + ":" + ++messages;
        byte[] head = (name + " ").getBytes(StandardCharsets.UTF_8);
        boolean isLarge = random.nextInt(SMALL_BODIES_PER_LARGE) == 0;
        byte[] body = new byte[head.length + random.nextInt(isLarge ? LARGE_BODY_MAX : SMALL_BODY_MAX)];
        random.nextBytes(body);
        System.arraycopy(head, 0, body, 0, head.length);
        record("send " + operation + " " + queue + " " + name + " " + checksum(body));
        return body;
    }

    void subscribe(String queue, boolean hasCopies) throws IOException {
        record("subscribe " + queue + (hasCopies ? " copies" : ""));
    }

    private static byte[] bodyOf(Message message) throws JMSException {
        if (message instanceof TextMessage text)
            return text.getText().getBytes(StandardCharsets.UTF_8);
        BytesMessage bytes = (BytesMessage)message;
        bytes.reset();
        byte[] body = new byte[(int)bytes.getBodyLength()];
        bytes.readBytes(body);
        return body;
    }

    /** Returns the message's name. A damaged body still gives one, so that the checker can report it. */
    String receive(String queue, Message message) throws IOException, JMSException {
        byte[] body = bodyOf(message);
        String name = new String(body, StandardCharsets.ISO_8859_1).split(" ", 2)[0];
        name = name.matches("[a-z0-9:-]{1,63}") ? name : "nameless";
        String mark = message.getJMSRedelivered() ? "redelivered" : "new";
        record("receive " + queue + " " + name + " " + checksum(body) + " - " + mark);
        return name;
    }

    void acknowledge(long operation, String name) throws IOException {
        record("ack " + operation + " " + name);
    }

    enum Outcome { OK, FAILED, UNKNOWN }

    void end(long operation, Outcome outcome) throws IOException {
        record("end " + operation + " " + outcome.name().toLowerCase());
    }
}
