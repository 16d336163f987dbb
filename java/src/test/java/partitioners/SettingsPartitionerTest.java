package partitioners;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toList;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static partitioners.Fixtures.cluster;
import static partitioners.Fixtures.configured;

import java.io.ByteArrayInputStream;
import java.time.DayOfWeek;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Random;
import java.util.Set;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.function.ToIntBiFunction;
import java.util.logging.Logger;
import java.util.stream.IntStream;
import org.apache.kafka.clients.producer.ProducerConfig;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.config.ConfigException;
import org.apache.kafka.common.serialization.StringSerializer;
import org.junit.jupiter.api.Test;

/** What only Java has: leaders, racks, threads, key objects and Kafka's own settings. */
class SettingsPartitionerTest {
    private static final String TOPIC = "orders";
    private static final Cluster TWELVE = cluster(TOPIC, 12);
    private static final byte[] WHOLE_TURN = new byte[16384];

    @Test
    void javaIsKafkasOwnPlacementEvenWhereThereIsNoLeader() {
        var partitioner = configured(Map.of("partitioner", "java"));
        var random = new Random(1);
        for (int count : new int[] {1, 2, 3, 7, 12, 64, 65, 997, 4095, 65_537}) {
            Cluster halfDown = cluster(TOPIC, count, partition -> partition % 2 == 0 ? null : "a");
            for (int number = 0; number < 10_000; number++) {
                byte[] key = new byte[number % 70];
                random.nextBytes(key);
                assertEquals(BuiltInPartitioner.partitionForKey(key, count), place(partitioner, key, null, halfDown));
            }
        }
    }

    @Test
    void keylessRecordsStayForStickyBytes() {
        var partitioner = configured(Map.of("partitioner", "java", "partitioner.sticky.bytes", 1000));
        List<Integer> placed = IntStream.range(0, 10_000)
                .mapToObj(number -> place(partitioner, null, new byte[100], TWELVE))
                .collect(toList());
        for (int at = 0; at < placed.size(); at++) assertEquals(placed.get(at - at % 10), placed.get(at));
        assertEquals(12, Set.copyOf(placed).size());
    }

    @Test
    void keylessRecordsAvoidPartitionsWithNoLeaderButNeverLeaveTheirRegion() {
        var partitioner = configured(Map.of("partitioner", "region", "partitioner.regions", "BJ=0-8; *"));
        assertEquals(
                Set.of(9, 11),
                turns(partitioner, cluster(TOPIC, 12, each -> each == 10 ? null : "a"))
                        .keySet());
        assertEquals(
                Set.of(9, 10, 11),
                turns(partitioner, cluster(TOPIC, 12, each -> each > 8 ? null : "a"))
                        .keySet());
    }

    @Test
    void keylessRecordsFollowTheWeights() {
        var taken =
                turns(configured(Map.of("partitioner", "weighted", "partitioner.weights", "3,0,1")), cluster(TOPIC, 3));
        assertEquals(Set.of(0, 2), taken.keySet());
        assertEquals(7500, taken.get(0), 400);
    }

    @Test
    void keylessRecordsPreferTheRackWhileItHasALeader() {
        Map<String, ?> settings = Map.of("partitioner", "java", "partitioner.rack.aware", true, "client.rack", "b");
        Cluster twoRacks = cluster(TOPIC, 4, each -> each < 2 ? "a" : "b");
        assertEquals(Set.of(2, 3), turns(configured(settings), twoRacks).keySet());
        assertEquals(
                Set.of(0, 1),
                turns(configured(settings), cluster(TOPIC, 4, each -> each < 2 ? "a" : null))
                        .keySet());
        assertEquals(
                4,
                turns(configured(Map.of("partitioner", "java", "client.rack", "b")), twoRacks)
                        .size());
        assertRefused("client.rack", Map.of("partitioner", "java", "partitioner.rack.aware", true));
    }

    @Test
    void threadsThatDisagreeOnTheCountEachGetTheirOwnPlacement() throws Exception {
        Map<String, ?> settings = Map.of("partitioner", "weighted", "partitioner.weights", "0-3=2; *=1");
        var shared = configured(settings);
        List<Callable<Boolean>> jobs = new ArrayList<>();
        for (Cluster view : List.of(TWELVE, cluster(TOPIC, 16), TWELVE, cluster(TOPIC, 13))) {
            List<Integer> alone = placeNumbers(configured(settings), view);
            jobs.add(() -> placeNumbers(shared, view).equals(alone));
        }
        var threads = Executors.newFixedThreadPool(jobs.size());
        for (var agrees : threads.invokeAll(jobs)) assertTrue(agrees.get());
        threads.shutdown();
    }

    @Test
    void objectsAreHashedAsTextWhateverTheirSerializerWrote() {
        var partitioner = configured(Map.of("partitioner", "java", "partitioner.read", " Objects"));
        Cluster large = cluster(TOPIC, 997);
        byte[] framed = {0, 0, 0, 0, 1, 2, 'x'};
        Map<Object, String> texts = Map.of(
                "é",
                "é",
                new StringBuilder("BJ:1"),
                "BJ:1",
                -7,
                "-7",
                1234L,
                "1234",
                true,
                "true",
                new UUID(0, 10),
                "00000000-0000-0000-0000-00000000000a",
                DayOfWeek.MONDAY,
                "MONDAY",
                new byte[] {'a'},
                "a");
        texts.forEach((key, text) -> assertEquals(
                BuiltInPartitioner.partitionForKey(text.getBytes(UTF_8), 997),
                partitioner.partition(TOPIC, key, framed, null, null, large),
                text));
        assertThrows(
                IllegalArgumentException.class, () -> partitioner.partition(TOPIC, 1.5, framed, null, null, large));
    }

    @Test
    void aPathReadsMapsAndListsAndRefusesOtherObjects() {
        var split = configured(Map.of(
                "partitioner",
                "java",
                "partitioner.read",
                "objects",
                "partitioner.route.by",
                "key:id",
                "partitioner.pins",
                "acme=2-11",
                "partitioner.pins.subkey",
                "value:users.1.7"));
        ToIntBiFunction<Object, Object> place =
                (key, value) -> split.partition(TOPIC, key, WHOLE_TURN, value, WHOLE_TURN, TWELVE);
        assertEquals(
                BuiltInPartitioner.partitionForKey("42".getBytes(UTF_8), 12),
                place.applyAsInt(Map.of("id", 42L), null));

        Map<String, String> acme = Map.of("id", "acme");
        int asJson = place.applyAsInt(acme, "{\"users\": [0, {\"7\": \"ann\"}]}");
        assertNotEquals(2, asJson);
        assertEquals(asJson, place.applyAsInt(acme, Map.of("users", List.of(0, Map.of(7, "ann")))));
        assertEquals(2, place.applyAsInt(acme, Map.of("users", List.of())));
        assertThrows(IllegalArgumentException.class, () -> place.applyAsInt(acme, new Object()));
    }

    @Test
    void underARegistrysSerializerEvenAKeyAsShortAsALongIsRefused() {
        byte[] avro = {0, 0, 0, 0, 1, 4, 'B', 'J'};
        Map<String, Object> settings =
                new TreeMap<>(Map.of("partitioner", "region", "partitioner.regions", "BJ=0-10; *"));
        assertEquals(11, place(configured(settings), avro, null, TWELVE));
        settings.put("key.serializer", "io.confluent.kafka.serializers.KafkaAvroSerializer");
        var refusal =
                assertThrows(IllegalArgumentException.class, () -> place(configured(settings), avro, null, TWELVE));
        assertTrue(refusal.getMessage().contains("partitioner.read=objects"));
    }

    @Test
    void aPrefixThatAvroWouldSplitIsRefused() {
        var partitioner = configured(Map.of(
                "partitioner", "java",
                "partitioner.route.by", "prefix",
                "key.serializer", "io.confluent.kafka.serializers.KafkaAvroSerializer"));
        byte[] avro = {0, 0, 0, 0, 1, 6, 'a', ':', '1'};
        var refusal = assertThrows(
                IllegalArgumentException.class, () -> partitioner.partition("orders", "a:1", avro, null, null, TWELVE));
        assertTrue(refusal.getMessage().contains("spread one prefix"));
        byte[] json = {0, 0, 0, 0, 1, '"', 'a', ':', '1', '"'};
        assertEquals(
                partitioner.partition("orders", "a:1", json, null, null, TWELVE),
                place(configured(Map.of("partitioner", "java")), new byte[] {0, 0, 0, 0, 1, '"', 'a'}, null, TWELVE));
    }

    @Test
    void kafkaCountsOurSettingsAsUsed() {
        var config = new ProducerConfig(Map.of(
                "bootstrap.servers",
                "localhost:0",
                "key.serializer",
                StringSerializer.class,
                "value.serializer",
                StringSerializer.class,
                "partitioner.class",
                "partitioners.SettingsPartitioner",
                "partitioner",
                "stable",
                "Partitioner.Base",
                12,
                "partitioner.ignore.keys",
                false));
        config.getConfiguredInstance("partitioner.class", SettingsPartitioner.class);
        assertEquals(
                List.of(),
                config.unused().stream()
                        .filter(name -> name.contains("artitioner"))
                        .collect(toList()));
    }

    @Test
    void aFileThatWasReadInTheWrongEncodingIsRefused() throws Exception {
        var file = new Properties();
        file.load(new ByteArrayInputStream("partitioner.pins=北京=3".getBytes(UTF_8)));
        assertRefused(
                "'北京=3' read as ISO 8859-1",
                Map.of("partitioner", "java", "partitioner.pins", file.get("partitioner.pins")));
        var latin = configured(Map.of("partitioner", "java", "partitioner.pins", "Zürich=3"));
        assertEquals(3, place(latin, "Zürich".getBytes(UTF_8), null, TWELVE));
    }

    @Test
    void ignoringKeysIsRefused() {
        assertRefused("partitioner.ignore.keys", Map.of("partitioner", "java", "partitioner.ignore.keys", "true"));
    }

    @Test
    void aSettingThatCannotBeHeededIsLogged() {
        List<String> logged = new ArrayList<>();
        Logger logger = Logger.getLogger("partitioners");
        logger.setFilter(record -> !logged.add(record.getMessage()));
        configured(Map.of("partitioner", "java"));
        configured(Map.of("partitioner", "java", "partitioner.availability.timeout.ms", 500));
        logger.setFilter(null);
        assertEquals(1, logged.size());
        assertTrue(logged.get(0).startsWith("partitioner.availability.timeout.ms has no effect"));
    }

    @Test
    void aUsersTextStaysTextInAMessage() {
        assertRefused("'\\u001b[2J\\u000a$1'", Map.of("partitioner", "\u001b[2J\n$1"));
    }

    @Test
    void aValueThatIsNestedTooDeeplyIsRefused() {
        var partitioner = configured(Map.of("partitioner", "java", "partitioner.route.by", "json:a"));
        byte[] deep = "[".repeat(100_000).getBytes(UTF_8);
        assertThrows(IllegalArgumentException.class, () -> place(partitioner, null, deep, TWELVE));
    }

    private static int place(SettingsPartitioner partitioner, byte[] key, byte[] value, Cluster cluster) {
        return partitioner.partition(TOPIC, key, key, value, value, cluster);
    }

    private static List<Integer> placeNumbers(SettingsPartitioner partitioner, Cluster cluster) {
        return IntStream.range(0, 20_000)
                .mapToObj(number -> place(partitioner, Integer.toString(number).getBytes(UTF_8), null, cluster))
                .collect(toList());
    }

    /** Counts each partition's turns, out of 10,000. */
    private static Map<Integer, Integer> turns(SettingsPartitioner partitioner, Cluster cluster) {
        Map<Integer, Integer> taken = new TreeMap<>();
        for (int turn = 0; turn < 10_000; turn++)
            taken.merge(place(partitioner, null, WHOLE_TURN, cluster), 1, Integer::sum);
        return taken;
    }

    private static void assertRefused(String words, Map<String, ?> settings) {
        String message =
                assertThrows(ConfigException.class, () -> configured(settings)).getMessage();
        assertTrue(message.contains(words), message);
    }
}
