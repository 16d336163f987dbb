import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.hash.Hashing;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.ToIntFunction;
import java.util.stream.IntStream;
import org.apache.kafka.common.utils.Utils;

/** Prints fixtures/rules.tsv: Guava's jump hash, and each rule as docs/placement.md gives it, the slow way. */
public class RecordRules {
    static final int SLOTS = 1 << 20;
    static final double[] WAIT = new double[SLOTS];

    public static void main(String[] args) throws Exception {
        long waited = 0;
        for (int rank = 0; rank < SLOTS; rank++) WAIT[rank] = waited += (1L << 44) / (SLOTS - rank);

        Map<String, ToIntFunction<byte[]>> columns = new LinkedHashMap<>();
        for (int n : new int[] {2, 12, 997, Integer.MAX_VALUE}) columns.put(n + " jump", key -> jump(key, n));
        var stable = new StablePartitioner();
        stable.configure(Map.of("partitioner.base", 12));
        for (int n : new int[] {12, 16, 997}) columns.put(n + " stable|base=12", key -> stable.place(key, n));
        for (String regions : List.of(
                "BJ=0-3; SH=4-6; *=7-11", "BJ=9,1,4-5; 北京=0; hex:ff00=2; *", "BJ=35%; SH=25%; *=40%",
                "SH=25%; BJ=25%; 北京=25%; *", "BJ=98.9%; SH=0.1%; *=1%")) {
            var region = new RegionPartitioner();
            region.configure(Map.of("partitioner.regions", regions));
            for (int n : new int[] {12, 50}) columns.put(n + " region|regions=" + regions, key -> region.place(key, n));
        }
        for (int n : new int[] {12, 1000}) {
            double[] weights = IntStream.range(0, n).mapToDouble(p -> p < 4 ? 2 : 1).toArray();
            columns.put(n + " weighted|weights=0-3=2; *=1", key -> weighted(key, weights));
        }
        columns.put("5 weighted|weights=0.1,0,7.25,1,0.3", key -> weighted(key, new double[] {0.1, 0, 7.25, 1, 0.3}));
        columns.put("12 hot_key|route.by=prefix|hot.mode=isolate|hot.keys=BJ=0; SH=7", RecordRules::isolate);
        columns.put("12 hot_key|route.by=prefix|hot.mode=subkey|hot.keys=BJ=2-5,9; SH|hot.subkey=key", RecordRules::subkey);

        System.out.println("# " + Versions.guava() + ", " + Versions.kafka());
        System.out.println("# key is hex. Each other column is named: count strategy|setting=value|...");
        System.out.println("key\t" + String.join("\t", columns.keySet()));
        for (byte[] key : keys()) {
            var row = new StringBuilder(HexFormat.of().formatHex(key));
            for (var rule : columns.values()) row.append('\t').append(rule.applyAsInt(key));
            System.out.println(row);
        }
    }

    static List<byte[]> keys() {
        List<byte[]> keys = new ArrayList<>(List.of(new byte[0], new byte[] {-1, 0, ':', -2}, "BJ".getBytes(UTF_8)));
        var random = new Random(3);
        String[] prefixes = {"BJ:", "SH:", "北京:", "bj:", ":", ""};
        for (int i = 0; i < 1500; i++) keys.add((prefixes[i % prefixes.length] + random.nextInt()).getBytes(UTF_8));
        return keys;
    }

    static int jump(byte[] bytes, int n) {
        return Hashing.consistentHash(Integer.toUnsignedLong(Utils.murmur2(bytes)), n);
    }

    static int weighted(byte[] key, double[] weights) {
        int best = -1;
        double earliest = Double.POSITIVE_INFINITY;
        for (int p = 0; p < weights.length; p++) {
            int x = Utils.murmur2(key) >>> 12;
            for (int round = 0; round < 3; round++) {
                x = (x ^ Utils.murmur2(ByteBuffer.allocate(4).putInt(3 * p + round).array())) * 0x9e377 & SLOTS - 1;
                x ^= x >>> 10;
            }
            if (WAIT[x] / weights[p] < earliest) {
                earliest = WAIT[x] / weights[p];
                best = p;
            }
        }
        return best;
    }

    static byte[] prefix(byte[] key) {
        int end = com.google.common.primitives.Bytes.indexOf(key, (byte) ':');
        return end < 0 ? key : java.util.Arrays.copyOf(key, end);
    }

    static int isolate(byte[] key) {
        Integer reserved = Map.of("BJ", 0, "SH", 7).get(new String(prefix(key), UTF_8));
        if (reserved != null) return reserved;
        int home = Utils.toPositive(Utils.murmur2(prefix(key))) % 12;
        return home != 0 && home != 7 ? home : List.of(1, 2, 3, 4, 5, 6, 8, 9, 10, 11).get(jump(prefix(key), 10));
    }

    static int subkey(byte[] key) {
        return switch (new String(prefix(key), UTF_8)) {
            case "BJ" -> List.of(2, 3, 4, 5, 9).get(jump(key, 5));
            case "SH" -> jump(key, 12);
            default -> Utils.toPositive(Utils.murmur2(prefix(key))) % 12;
        };
    }
}
