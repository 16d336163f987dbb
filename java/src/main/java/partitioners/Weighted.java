package partitioners;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.apache.kafka.common.config.ConfigException;

/** Gives each partition a share of the keys in proportion to its weight. */
final class Weighted implements Strategy {
    private static final String SETTING = "partitioner.weights";
    private static final Pattern DECIMAL = Pattern.compile("\\+?([0-9]+\\.?[0-9]*|\\.[0-9]+)([eE][+-]?[0-9]+)?");
    private static final Pattern OTHER_THAN_COMMA = Values.withSpaces(";|[^,\\s]\\s+[^,\\s]");
    private static final Pattern EMPTY_PLACE = Values.withSpaces("^,|[,;]\\s*[,;]");
    private static final Pattern ITEM = Values.withSpaces("[^,;\\s\\[\\]]+");

    private final List<Map.Entry<BitSet, Entry>> listed = new ArrayList<>();
    /** The weight of "*", or NaN if there is none. */
    private double others = Double.NaN;

    private final String written;
    /** They outlive a change of metadata, and topics of one size share them. */
    private final Map<Integer, Slots> slotsByCount = new ConcurrentHashMap<>();

    Weighted(Options options) {
        List<Entry> entries = entries(options.get("weights", ""));
        if (entries.isEmpty())
            throw new ConfigException("weighted needs " + SETTING + ", such as '0-3=2; *=1' or '2,2,1,1'");
        double total = 0;
        for (Entry entry : entries) {
            if (!entry.isStar()) listed.add(Map.entry(entry.partitions(entry.name), entry));
            else if (Double.isNaN(others)) others = weight(entry);
            else throw entry.error("gives '*' twice");
            total += weight(entry);
        }
        Assignments.refuseOverlaps(listed, "Give each partition one weight");
        written =
                Values.quote(entries.stream().limit(50).map(entry -> entry.text).collect(joining("; ")));
        if (total == 0) throw allZero();
    }

    @Override
    public Rule over(int partitions, Keyless keyless) {
        Slots slots = slotsByCount.computeIfAbsent(partitions, count -> new Slots(weights(count)));
        Keyless.Turns byWeight = keyless.byWeight(slots.weights);
        return (routed, record) -> routed == null ? byWeight.take(record) : slots.ownerOf(routed);
    }

    private double[] weights(int partitions) {
        Assignments.checkSize("weighted", partitions);
        double[] weights = new double[partitions];
        Arrays.fill(weights, others);
        for (var claim : listed) {
            claim.getValue().checkWithin(claim.getKey(), partitions);
            double weight = weight(claim.getValue());
            claim.getKey().stream().forEach(partition -> weights[partition] = weight);
        }
        for (int partition = 0; partition < partitions; partition++) {
            if (Double.isNaN(weights[partition])) {
                throw new ConfigException(SETTING + ": " + written + " gives no weight to partition " + partition
                        + " of the topic's " + partitions + ". Give each one a weight, or add an entry such as '*=1'");
            }
        }
        if (Arrays.stream(weights).sum() == 0) throw allZero();
        return weights;
    }

    private ConfigException allZero() {
        return new ConfigException(
                SETTING + ": " + written + " makes all weights zero. Some partition must take records");
    }

    /** Reads an assignment, or a plain list as one. */
    private static List<Entry> entries(Object setting) {
        Object given = Assignments.decoded(SETTING, setting);
        if (given instanceof String && !((String) given).contains("=")) given = items((String) given);
        if (given instanceof List) {
            List<?> items = (List<?>) given;
            if (items.stream()
                    .noneMatch(
                            item -> item instanceof List || String.valueOf(item).contains("="))) {
                given = IntStream.range(0, items.size())
                        .mapToObj(partition -> Arrays.asList(partition, items.get(partition)))
                        .collect(toList());
            }
        }
        return Assignments.entries(SETTING, given);
    }

    private static List<String> items(String text) {
        String inner = Values.strip(text, "[]; \r\n");
        if (inner.endsWith(",")) inner = inner.substring(0, inner.length() - 1);
        if (inner.contains(",") && OTHER_THAN_COMMA.matcher(inner).find()) {
            throw new ConfigException(SETTING + ": " + Values.quote(text) + " mixes separators. Write decimals as 1.5");
        }
        if (EMPTY_PLACE.matcher(inner).find()) {
            throw new ConfigException(SETTING + ": " + Values.quote(text) + " has an empty place. Write 0 to drain it");
        }
        return ITEM.matcher(text).results().map(MatchResult::group).collect(toList());
    }

    private static double weight(Entry entry) {
        // By its text, so that the Float 0.1 is the 0.1 that other writers have.
        String text = String.valueOf(entry.value);
        if (entry.value instanceof Number
                || text.length() < 100 && DECIMAL.matcher(text).matches()) {
            double weight = Double.parseDouble(text);
            if (weight == 0 || 1e-12 <= weight && weight <= 1e12) return Math.abs(weight);
        }
        throw entry.error("needs a weight such as 2 or 1.5: either 0, or from 1e-12 to 1e+12");
    }
}
