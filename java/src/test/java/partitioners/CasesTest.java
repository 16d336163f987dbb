package partitioners;

import static java.util.stream.Collectors.joining;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.DynamicTest.dynamicTest;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.function.ToIntFunction;
import java.util.stream.Stream;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.config.ConfigException;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.function.Executable;

/** Java's side of the shared cases. Python's is tests/strategies/test_cases.py. */
class CasesTest {
    private static final int WHOLE_TURN = 16384;

    private final Object cases =
            Json.parse(Files.readString(Path.of("../tests/fixtures/cases.json")), Json::number, Json::map);

    CasesTest() throws Exception {}

    @TestFactory
    Stream<DynamicTest> goodSettings() {
        return list(cases, "good")
                .flatMap(each -> list(each, "settings")
                        .map(settings -> dynamicTest(
                                map(each).get("name") + ": " + settings, () -> check(map(each), map(settings)))));
    }

    @TestFactory
    Stream<DynamicTest> settingsThatAreBadOrOnlyForPython() {
        return Stream.concat(list(cases, "bad"), list(cases, "python_only"))
                .map(CasesTest::map)
                .map(each -> dynamicTest(
                        each.toString(),
                        () -> assertRefused(each.get("says"), () -> Fixtures.configured(map(each.get("settings"))))));
    }

    /** One partitioner meets every count, as it would if the topic grew. */
    private void check(Map<String, Object> good, Map<String, Object> settings) {
        String topic = (String) good.getOrDefault("topic", "orders");
        var partitioner = Fixtures.configured(settings);
        map(good.get("placed")).forEach((count, expected) -> {
            Cluster cluster = Fixtures.cluster(topic, Integer.parseInt(count));
            if (expected instanceof String)
                assertEquals(expected, placed(partitioner, topic, cluster), settings + " over " + count);
            else assertRefused(map(expected).get("refused"), () -> placed(partitioner, topic, cluster));
        });
    }

    private String placed(SettingsPartitioner partitioner, String topic, Cluster cluster) {
        return list(cases, "records")
                .map(record -> {
                    byte[] key = bytes(((List<?>) record).get(0));
                    byte[] value = bytes(((List<?>) record).get(1));
                    ToIntFunction<byte[]> place = sent -> partitioner.partition(topic, key, key, sent, sent, cluster);
                    try {
                        int first = place.applyAsInt(value);
                        return key != null && key.length > 0
                                ? "" + first
                                : spread(place, value, cluster.partitionCountForTopic(topic));
                    } catch (IllegalArgumentException refused) {
                        return "!";
                    }
                })
                .collect(joining(" "));
    }

    private static String spread(ToIntFunction<byte[]> place, byte[] value, int count) {
        byte[] large = Arrays.copyOf(value, value.length + WHOLE_TURN);
        Arrays.fill(large, value.length, large.length, (byte) ' ');
        var seen = new BitSet();
        // Enough that the least likely partition is missed less than once in a billion runs.
        for (int turn = 0; turn < 2000 + 40 * count; turn++) seen.set(place.applyAsInt(large));
        var ranges = new StringJoiner(",", seen.cardinality() > 1 ? "~" : "", "");
        for (int first = seen.nextSetBit(0); first >= 0; first = seen.nextSetBit(seen.nextClearBit(first))) {
            int last = seen.nextClearBit(first) - 1;
            ranges.add(first == last ? "" + first : first + "-" + last);
        }
        return ranges.toString();
    }

    private static void assertRefused(Object words, Executable action) {
        String message = assertThrows(ConfigException.class, action, "should say: " + words)
                .getMessage();
        assertTrue(message.contains((String) words), message + " should say: " + words);
    }

    private static byte[] bytes(Object text) {
        return text == null ? null : Name.bytesOf("a record", text);
    }

    @SuppressWarnings("unchecked")
    private static Map<String, Object> map(Object node) {
        return (Map<String, Object>) node;
    }

    private static Stream<?> list(Object node, String name) {
        return ((List<?>) map(node).get(name)).stream();
    }
}
