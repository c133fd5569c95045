package tandemq;

import static org.junit.Assert.assertEquals;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;
import org.junit.Test;

/** Selectors. Each case gives a selector, and the letters of the messages that it must pass. */
public class SelectorTest extends JmsCase {
    private void publishSamples() throws JMSException {
        Message a = text("a", "n", 1, "x", 1.5, "s", "apple", "b", true, "small", (byte)7, "big", 1L << 40);
        a.setJMSType("fruit");
        producer.send(topic, a, DeliveryMode.PERSISTENT, 4, 3_600_000);
        Message b =
            text("b", "n", 2L, "x", -2.0f, "s", "a_b%c", "b", false, "small", (short)7, "JMSXGroupID", "g");
        b.setJMSCorrelationID("order-1");
        producer.send(topic, b, DeliveryMode.PERSISTENT, 9, 0);
        Message c = text("c", "n", 10, "s", "it's \u00e9", "mixed", "1");
        producer.send(topic, c, DeliveryMode.NON_PERSISTENT, 0, 0);
        Message d = text("d");
        producer.send(topic, d);
    }

    private void check(String... cases) throws Exception {
        List<MessageConsumer> consumers = new ArrayList<>();
        for (int i = 0; i < cases.length; i += 2)
            consumers.add(session.createConsumer(topic, "last IS NOT NULL OR (" + cases[i] + ")"));
        publishSamples();
        producer.send(topic, text(MARKER, "last", true), DeliveryMode.PERSISTENT, 0, 0);
        List<String> wrong = new ArrayList<>();
        for (int i = 0; i < cases.length; i += 2) {
            List<String> passed = receiveUntilMarker(consumers.get(i / 2));
            Collections.sort(passed);
            if (!String.join("", passed).equals(cases[i + 1]))
                wrong.add(cases[i] + " passed " + passed + ", not \"" + cases[i + 1] + "\"");
        }
        assertEquals(List.of(), wrong);
    }

    /* clang-format off */
    @Test
    public void comparisonsWorkAcrossNumericTypes() throws Exception {
        check("n = 1", "a", "n <> 1", "bc", "n > 1", "bc", "n >= 2", "bc", "n < 2", "a", "n <= 2", "ab",
              "n = 2.0", "b", "x < 0", "b", "x = 1.5", "a", "x > 1", "a", "n = 1E1", "c", "x = -2.", "b",
              "small = 7", "ab", "big > 1000000000000", "a", "n = 0xA", "c", "n = 012", "c", "n = 2L", "b");
    }

    @Test
    public void stringsAndBooleansCompareExactly() throws Exception {
        check("s = 'apple'", "a", "s = 'Apple'", "", "s <> 'apple'", "bc", "s = 'it''s \u00e9'", "c",
              "b", "a", "b = TRUE", "a", "b = false", "b", "NOT b", "b", "TRUE", "abcd", "FALSE", "",
              "S = 'apple'", "", "mixed = 1", "", "n = '1'", "");
    }

    @Test
    public void logicHasThreeValues() throws Exception {
        check("NOT (n = 1)", "bc", "NOT (absent > 1)", "", "absent > 1 OR n = 1", "a",
              "NOT (absent > 1 OR n = 1)", "", "NOT (n = 1 AND absent > 1)", "bc", "absent > 1 AND TRUE", "",
              "n IS NULL", "d", "x IS NOT NULL", "ab", "n + 1 > 0", "abc",
              "n = 1 OR n = 2 AND s = 'none'", "a", "(n = 1 or n = 2) and not b", "b");
    }

    @Test
    public void likeHonoursWildcardsAndEscape() throws Exception {
        check("s LIKE 'a%'", "ab", "s LIKE '_pple'", "a", "s LIKE '%'", "abc", "s LIKE 'app'", "",
              "s NOT LIKE 'a%'", "c", "s LIKE 'a!_%' ESCAPE '!'", "b", "s LIKE '%!%_' ESCAPE '!'", "b",
              "s LIKE 'it''s _'", "c", "s LIKE 'a.*'", "", "s LIKE '%p%p%e'", "a");
    }

    @Test
    public void inAndBetweenTestSetsAndRanges() throws Exception {
        check("s IN ('apple', 'pear')", "a", "s NOT IN ('apple', 'pear')", "bc",
              "s IN ('1', '2', '3', '4', '5', 'a_b%c')", "b", "n BETWEEN 1 AND 2", "ab",
              "n NOT BETWEEN 1 AND 2", "c", "x BETWEEN -2 AND n", "b");
    }

    @Test
    public void arithmeticFollowsPrecedence() throws Exception {
        check("n + 2 * 3 = 7", "a", "(n + 2) * 3 = 12", "b", "n - 5 - 3 = 2", "c", "n / 2 = 5", "c",
              "-n = -2", "b", "n * x = 1.5", "a", "n % 4 = 2", "bc", "n / 4.0 = 2.5", "c");
    }

    @Test
    public void headerFieldsCanBeTested() throws Exception {
        check("JMSType = 'fruit'", "a", "JMSCorrelationID LIKE 'order-%'", "b", "JMSPriority > 4", "b",
              "JMSPriority = 0", "c", "JMSDeliveryMode = 'NON_PERSISTENT'", "c",
              "JMSDeliveryMode = 'PERSISTENT'", "abd", "JMSTimestamp > 1000000000000", "abcd",
              "JMSExpiration > 0", "a", "JMSMessageID LIKE 'ID:%'", "abcd", "JMSType IS NULL", "bcd",
              "JMSXGroupID = 'g'", "b", "JMSXDeliveryCount = 1", "abcd");
    }
    /* clang-format on */

    @Test
    public void aMessageCanBePickedByItsId() throws Exception {
        Message wanted = text("wanted");
        send(queue, "a");
        producer.send(queue, wanted);
        expect(session.createConsumer(queue, "JMSMessageID = '" + wanted.getJMSMessageID() + "'"), "wanted");
        expectQueue(queue, "a");
    }

    @Test
    public void consumersOfAQueueTakeTheirOwnAndLeaveTheRest() throws Exception {
        MessageConsumer early = session.createConsumer(queue, "n % 3 = 0");
        for (int n = 0; n < 9; n++)
            producer.send(queue, text("" + n, "n", n));
        expect(session.createConsumer(queue, "n % 3 = 1"), "1", "4", "7");
        expect(early, "0", "3", "6");
        expectQueue(queue, "2", "5", "8");
    }

    @Test
    public void aReturnedMessageIsOfferedToASelectorThatHasPassedIt() throws Exception {
        ActiveMQConnection holder = connect();
        send(queue, "a");
        expect(session(holder, Session.CLIENT_ACKNOWLEDGE).createConsumer(queue), "a");
        MessageConsumer selective = session.createConsumer(queue, mine());
        holder.close();
        expectDelivery(selective, "a", 2);
    }

    @Test
    public void aCompressedMessageIsSelectedByItsProperties() throws Exception {
        send(newSession(Session.AUTO_ACKNOWLEDGE, "jms.useCompression=true"), queue, "packed");
        expect(session.createConsumer(queue, mine()), "packed");
    }
}
