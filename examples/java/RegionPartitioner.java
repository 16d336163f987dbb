import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.hash.Hashing;
import com.google.common.primitives.Bytes;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.regex.Pattern;
import org.apache.kafka.clients.producer.Partitioner;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.config.ConfigException;
import org.apache.kafka.common.utils.Utils;

/**
 * The strategy "region", routed by the whole key, with the key's prefix as its region. Keyless records go to a
 * random partition of "*".
 *
 * <pre>
 * partitioner.class=RegionPartitioner
 * partitioner.regions=BJ=35%; SH=25%; *=40%
 * </pre>
 */
public class RegionPartitioner implements Partitioner {
    private static final byte[] OTHERS = {'*'};
    private static final String RANGE = " *[0-9]+ *(- *[0-9]+ *)?";
    private static final Pattern ENTRY = Pattern.compile(
            "(?U)\\s*\\*\\s*|[^=,'\"\\[\\uff0c\\uff1b\\ufeff]+=\\s*([0-9.]+ *%|" + RANGE + "(," + RANGE + ")*)\\s*");

    /** Each name's value, in the order of the names' bytes, which breaks ties. A bare "*" has "". */
    private final TreeMap<byte[], String> entries = new TreeMap<>(Arrays::compareUnsigned);

    private final Map<Integer, Map<byte[], List<Integer>>> layouts = new ConcurrentHashMap<>();
    private byte[] separator;

    @Override
    public void configure(Map<String, ?> config) {
        for (String setting : List.of("route.by", "region.from", "partitions")) {
            require(!config.containsKey("partitioner." + setting), "this example does not support " + setting);
        }
        separator = bytes(Objects.toString(config.get("partitioner.separator"), ":"));
        for (String entry : Objects.toString(config.get("partitioner.regions"), "").split("[;\\r\\n]")) {
            if (trim(entry).isEmpty()) continue;
            require(ENTRY.matcher(entry).matches(), entry + " is not NAME=0-3,7 or NAME=35% or *");
            String[] parts = entry.split("=", 2);
            String value = parts.length == 2 ? trim(parts[1]) : "";
            require(entries.put(bytes(trim(parts[0])), value) == null, entry + " gives a name twice");
        }
        require(!entries.isEmpty(), "it is required");
    }

    @Override
    public int partition(String topic, Object key, byte[] keyBytes, Object value, byte[] valueBytes, Cluster cluster) {
        return place(keyBytes, cluster.partitionCountForTopic(topic));
    }

    public int place(byte[] key, int partitions) {
        var layout = layouts.computeIfAbsent(partitions, this::layOut);
        List<Integer> own = layout.getOrDefault(key == null ? OTHERS : prefix(key), layout.get(OTHERS));
        require(own != null, "the record's region is not named, and there is no *");
        if (key == null) return own.get(ThreadLocalRandom.current().nextInt(own.size()));
        return own.get(Hashing.consistentHash(Integer.toUnsignedLong(Utils.murmur2(key)), own.size()));
    }

    private byte[] prefix(byte[] key) {
        int end = Bytes.indexOf(key, separator);
        return end < 0 ? key : Arrays.copyOf(key, end);
    }

    private Map<byte[], List<Integer>> layOut(int partitions) {
        Map<byte[], List<Integer>> layout = new TreeMap<>(Arrays::compareUnsigned);
        entries.keySet().forEach(name -> layout.put(name, new ArrayList<>()));
        if (entries.values().stream().anyMatch(value -> value.endsWith("%"))) byShares(layout, partitions);
        else asListed(layout, partitions);
        require(layout.values().stream().noneMatch(List::isEmpty), "a region has no partition of " + partitions);
        return layout;
    }

    private void asListed(Map<byte[], List<Integer>> layout, int partitions) {
        var unnamed = new TreeSet<Integer>();
        for (int partition = 0; partition < partitions; partition++) unnamed.add(partition);
        entries.forEach((name, value) -> {
            var own = new TreeSet<Integer>();
            for (String range : value.isEmpty() ? new String[0] : value.split(",")) {
                String[] ends = range.split("-");
                int last = Integer.parseInt(ends[ends.length - 1].trim());
                int first = Integer.parseInt(ends[0].trim());
                require(first <= last && last < partitions, range + " is reversed, or beyond the topic");
                for (int partition = first; partition <= last; partition++) own.add(partition);
            }
            layout.get(name).addAll(own);
            unnamed.removeAll(own);
        });
        if ("".equals(entries.get(OTHERS))) layout.get(OTHERS).addAll(unnamed);
    }

    private void byShares(Map<byte[], List<Integer>> layout, int partitions) {
        Map<byte[], BigDecimal> shares = new TreeMap<>(Arrays::compareUnsigned);
        entries.forEach((name, value) -> {
            require(value.isEmpty() || value.endsWith("%"), value + " is not a share");
            if (!value.isEmpty()) shares.put(name, new BigDecimal(value.replace("%", "").trim()));
        });
        BigDecimal rest = shares.values().stream().reduce(BigDecimal.valueOf(100), BigDecimal::subtract);
        boolean bare = shares.size() < entries.size();
        require(rest.signum() == (bare ? 1 : 0), "the shares must add up to 100%");
        if (bare) shares.put(OTHERS, rest);

        for (int partition = 0; partition < partitions; partition++) {
            byte[] best = null;
            for (byte[] name : shares.keySet()) {
                int has = layout.get(name).size();
                if (partition < shares.size() && has > 0) continue;
                // share / (2 * has + 1), compared without dividing.
                if (best == null || claim(shares.get(name), layout.get(best).size()).compareTo(claim(shares.get(best), has)) > 0) {
                    best = name;
                }
            }
            layout.get(best).add(partition);
        }
    }

    private static BigDecimal claim(BigDecimal share, int rivalHas) {
        return share.multiply(BigDecimal.valueOf(2L * rivalHas + 1));
    }

    private static String trim(String text) {
        return text.replaceAll("(?U)^\\s+|\\s+$", "");
    }

    private static byte[] bytes(String name) {
        boolean isHex = name.regionMatches(true, 0, "hex:", 0, 4);
        return isHex ? HexFormat.of().parseHex(name.substring(4)) : name.getBytes(UTF_8);
    }

    private static void require(boolean condition, String problem) {
        if (!condition) throw new ConfigException("partitioner.regions: " + problem);
    }

    @Override
    public void close() {}
}
