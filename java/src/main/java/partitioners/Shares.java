package partitioners;

import static java.util.stream.Collectors.joining;

import java.math.BigDecimal;
import java.util.BitSet;
import java.util.Comparator;
import java.util.HashMap;
import java.util.Map;
import java.util.PriorityQueue;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.kafka.common.config.ConfigException;

/** Regions' shares of a topic, and the partitions that they come to. Arithmetic is exact. */
final class Shares {
    private static final Pattern SHARE =
            Pattern.compile("([0-9]{1,3}(?:[.,][0-9]{1,20})?|\\.[0-9]{1,20})" + Values.SPACE + "*%");
    private static final BigDecimal WHOLE = BigDecimal.valueOf(100);

    private final Map<Name, BigDecimal> shares = new HashMap<>();

    Shares(Map<Name, Entry> entries) {
        entries.forEach((name, entry) -> {
            if (entry.value == null) return;
            Matcher share = SHARE.matcher(entry.value instanceof String ? (String) entry.value : "");
            if (!share.matches()) throw entry.error("is not a share such as 35%. Give every region a share, or none");
            shares.put(name, new BigDecimal(share.group(1).replace(',', '.')));
        });
        BigDecimal total = shares.values().stream().reduce(BigDecimal.ZERO, BigDecimal::add);
        boolean hasBareStar = shares.size() < entries.size();
        if (WHOLE.compareTo(total) != (hasBareStar ? 1 : 0)) {
            String written = entries.values().stream().map(entry -> entry.text).collect(joining("; "));
            throw new ConfigException("partitioner.regions: the shares in " + Values.quote(written) + " add up to "
                    + total.stripTrailingZeros().toPlainString()
                    + "%. They must make 100%, or leave something for a bare '*'");
        }
        if (hasBareStar) shares.put(Name.STAR, WHOLE.subtract(total));
    }

    /** Sainte-Laguë, after one partition each. */
    Map<Name, BitSet> apportion(int partitions) {
        if (partitions < shares.size()) {
            throw new ConfigException("partitioner.regions: a region can have no partition: there are " + shares.size()
                    + " regions, and the topic has only " + partitions);
        }
        Comparator<Claim> withNoneFirst = Comparator.comparing(claim -> claim.taken > 0);
        var claims = new PriorityQueue<>(withNoneFirst
                .thenComparing((one, other) -> other.against(one).compareTo(one.against(other)))
                .thenComparing(claim -> claim.region));
        shares.forEach((region, share) -> claims.add(new Claim(region, share)));
        Map<Name, BitSet> pools = new HashMap<>();
        for (int partition = 0; partition < partitions; partition++) {
            Claim strongest = claims.remove();
            pools.computeIfAbsent(strongest.region, region -> new BitSet()).set(partition);
            strongest.taken++;
            claims.add(strongest);
        }
        return pools;
    }

    private static final class Claim {
        final Name region;
        final BigDecimal share;
        int taken;

        Claim(Name region, BigDecimal share) {
            this.region = region;
            this.share = share;
        }

        /** Two claims' share / (2 * taken + 1) compare as this does, with no division. */
        BigDecimal against(Claim rival) {
            return share.multiply(BigDecimal.valueOf(2L * rival.taken + 1));
        }
    }
}
