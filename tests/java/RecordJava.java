import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.UUID;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.IntegerSerializer;
import org.apache.kafka.common.serialization.LongSerializer;
import org.apache.kafka.common.serialization.Serializer;
import org.apache.kafka.common.serialization.ShortSerializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.serialization.UUIDSerializer;
import org.apache.kafka.common.utils.Utils;

/** BOOTSTRAP: prints fixtures/java.tsv. The broker must have a topic "size-N" for each acknowledged count. */
public class RecordJava {
    static final int[] ACKNOWLEDGED = {1, 3, 12, 50};
    static final int[] CALLED = {997, 100_003, Integer.MAX_VALUE};
    static final HexFormat HEX = HexFormat.of();
    static final Random RANDOM = new Random(2);

    public static void main(String[] args) throws Exception {
        System.out.println("# " + Versions.kafka());
        System.out.println("# Counts up to 50: what a broker acknowledged to KafkaProducer. Larger: partitionForKey.");
        System.out.println("# key is hex; so is the input of string, as UTF-16BE. murmur2 is Utils.murmur2.");
        System.out.print("serializer\tinput\tkey\tmurmur2");
        for (int count : ACKNOWLEDGED) System.out.print("\t" + count);
        for (int count : CALLED) System.out.print("\t" + count);
        System.out.println();

        List<Short> shorts = new ArrayList<>(List.of((short) 0, (short) -1, Short.MIN_VALUE, Short.MAX_VALUE));
        List<Integer> ints = new ArrayList<>(List.of(0, -1, 1234, Integer.MIN_VALUE, Integer.MAX_VALUE));
        List<Long> longs = new ArrayList<>(List.of(0L, -1L, 1234L, Long.MIN_VALUE, Long.MAX_VALUE));
        List<UUID> uuids = new ArrayList<>();
        for (int i = 0; i < 200; i++) {
            shorts.add((short) RANDOM.nextInt());
            ints.add(RANDOM.nextInt() >> i % 32);
            longs.add(RANDOM.nextLong() >> i % 64);
            uuids.add(new UUID(RANDOM.nextLong(), RANDOM.nextLong()));
        }
        record(args[0], "bytes", new ByteArraySerializer(), binaryKeys(), key -> "");
        record(args[0], "string", new StringSerializer(), textKeys(), RecordJava::utf16);
        record(args[0], "int16", new ShortSerializer(), shorts, String::valueOf);
        record(args[0], "int32", new IntegerSerializer(), ints, String::valueOf);
        record(args[0], "int64", new LongSerializer(), longs, String::valueOf);
        record(args[0], "uuid", new UUIDSerializer(), uuids, String::valueOf);
    }

    static List<byte[]> binaryKeys() {
        List<byte[]> keys = new ArrayList<>(List.of(new byte[0]));
        for (int length = 1; length <= 64; length++) {
            for (int i = 0; i < 16; i++) {
                byte[] key = randomBytes(length);
                for (int at = 0; at < length; at++) {
                    if (i == 0) key[at] = 0;
                    if (i == 1) key[at] = -1;
                    if (i == 2) key[at] |= (byte) 0x80;
                }
                keys.add(key);
            }
        }
        for (int length : new int[] {127, 128, 255, 256, 257, 1022, 4099}) keys.add(randomBytes(length));
        return keys;
    }

    static List<String> textKeys() {
        List<String> keys = new ArrayList<>(List.of(
                "", " ", "TT0124", "100:48069", "thingäöüÄÖÜ", "1234", "kafka", "a\0b", "\ud800", "x\udfffy", "\udc00\ud800"));
        // ASCII, Latin-1, Cyrillic, Chinese and emoji.
        int[][] scripts = {{0x21, 0x7f}, {0xa1, 0x100}, {0x410, 0x450}, {0x4e00, 0x9fa5}, {0x1f600, 0x1f650}};
        for (int[] script : scripts) {
            for (int i = 0; i < 120; i++) {
                var key = new StringBuilder(i % 3 == 0 ? "id-" : "");
                for (int left = 1 + i % 12; left > 0; left--) {
                    key.appendCodePoint(script[0] + RANDOM.nextInt(script[1] - script[0]));
                }
                keys.add(key.toString());
            }
        }
        return keys;
    }

    static byte[] randomBytes(int length) {
        byte[] bytes = new byte[length];
        RANDOM.nextBytes(bytes);
        return bytes;
    }

    static String utf16(String text) {
        return text.chars().mapToObj(unit -> HEX.toHexDigits((char) unit)).collect(Collectors.joining());
    }

    static <K> void record(String bootstrap, String name, Serializer<K> serializer, List<K> keys, Function<K, String> show)
            throws Exception {
        List<List<Integer>> acknowledged = new ArrayList<>();
        for (int count : ACKNOWLEDGED) {
            acknowledged.add(SendKeys.send(Map.of("bootstrap.servers", bootstrap), "size-" + count, serializer, keys));
        }
        for (int i = 0; i < keys.size(); i++) {
            byte[] key = serializer.serialize("", keys.get(i));
            var row = new StringBuilder(name + "\t" + show.apply(keys.get(i)) + "\t" + HEX.formatHex(key));
            row.append('\t').append(Utils.murmur2(key));
            for (var partitions : acknowledged) row.append('\t').append(partitions.get(i));
            for (int count : CALLED) row.append('\t').append(BuiltInPartitioner.partitionForKey(key, count));
            System.out.println(row);
        }
    }
}
