import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.hash.Hashing;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.ToIntFunction;
import org.apache.kafka.common.utils.Utils;
import partitioners.Fixtures;

/** Prints fixtures/rules.tsv: Guava's jump hash of Kafka's murmur2, and then our rules as java/ has them. */
public class RecordRules {
    static final Map<String, ToIntFunction<byte[]>> COLUMNS = new LinkedHashMap<>();

    public static void main(String[] args) throws Exception {
        for (int n : new int[] {2, 12, 997, Integer.MAX_VALUE}) {
            COLUMNS.put(n + " jump", key -> Hashing.consistentHash(Integer.toUnsignedLong(Utils.murmur2(key)), n));
        }
        add("stable|base=12", 12, 16, 997);
        for (String regions : List.of(
                "BJ=0-3; SH=4-6; *=7-11",
                "BJ=9,1,4-5; 北京=0; hex:ff00=2; *",
                "BJ=35%; SH=25%; *=40%",
                "SH=25%; BJ=25%; 北京=25%; *",
                "BJ=98.9%; SH=0.1%; *=1%")) {
            add("region|regions=" + regions, 12, 50);
        }
        add("weighted|weights=0-3=2; *=1", 12, 1000);
        add("weighted|weights=0.1,0,7.25,1,0.3", 5);
        add("hot_key|route.by=prefix|hot.mode=isolate|hot.keys=BJ=0; SH=7", 12);
        add("hot_key|route.by=prefix|hot.mode=subkey|hot.keys=BJ=2-5,9; SH|hot.subkey=key", 12);

        System.out.println("# " + Versions.guava() + ", " + Versions.kafka());
        System.out.println("# key is hex. Each other column is named: count strategy|setting=value|...");
        System.out.println("key\t" + String.join("\t", COLUMNS.keySet()));
        for (byte[] key : keys()) {
            var row = new StringBuilder(HexFormat.of().formatHex(key));
            for (var rule : COLUMNS.values()) row.append('\t').append(rule.applyAsInt(key));
            System.out.println(row);
        }
    }

    static void add(String description, int... counts) {
        Map<String, String> settings = new HashMap<>();
        for (String setting : description.split("\\|")) {
            String[] pair = setting.split("=", 2);
            settings.put(pair.length == 1 ? "partitioner" : "partitioner." + pair[0], pair[pair.length - 1]);
        }
        for (int count : counts) {
            var partitioner = Fixtures.configured(settings);
            var cluster = Fixtures.cluster("topic", count);
            COLUMNS.put(
                    count + " " + description, key -> partitioner.partition("topic", key, key, null, null, cluster));
        }
    }

    static List<byte[]> keys() {
        List<byte[]> keys = new ArrayList<>(List.of(new byte[0], new byte[] {-1, 0, ':', -2}, "BJ".getBytes(UTF_8)));
        var random = new Random(3);
        String[] prefixes = {"BJ:", "SH:", "北京:", "bj:", ":", ""};
        for (int i = 0; i < 1500; i++) keys.add((prefixes[i % prefixes.length] + random.nextInt()).getBytes(UTF_8));
        return keys;
    }
}
