package partitioners;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigException;

/** Gives each region partitions of its own, and hashes a key within them. */
final class Region implements Strategy {
    private final Map<Name, Entry> entries;
    private final Field source;
    /** Null where partitions are listed. */
    private final Shares shares;

    private final Map<Name, BitSet> listed = new LinkedHashMap<>();

    Region(Options options) {
        entries = Assignments.byName(options.entries("regions"));
        if (entries.isEmpty()) {
            throw new ConfigException("region needs partitioner.regions, such as 'BJ=0-3; SH=4-6; *=7-11'");
        }
        for (Entry entry : entries.values()) {
            if (entry.value == null && !entry.isStar())
                throw entry.error("needs partitions (NAME=0-3) or a share (NAME=35%)");
        }
        boolean byShare = entries.values().stream()
                .anyMatch(entry -> entry.value instanceof String && ((String) entry.value).contains("%"));
        shares = byShare ? new Shares(entries) : null;
        if (!byShare) readPartitions();
        source = options.field("region.from", "prefix", entries.keySet());
    }

    private void readPartitions() {
        Map<BitSet, Entry> distinct = new LinkedHashMap<>();
        entries.forEach((name, entry) -> {
            if (entry.value == null) return;
            listed.put(name, entry.partitions(entry.value));
            distinct.put(listed.get(name), entry);
        });
        List<Map.Entry<BitSet, Entry>> claims = new ArrayList<>(distinct.entrySet());
        Assignments.refuseOverlaps(claims, "Give regions separate partitions, or exactly the same ones");
    }

    @Override
    public Rule over(int partitions, Keyless keyless) {
        Assignments.checkSize("region", partitions);
        Map<BitSet, Keyless.Turns> shared = new HashMap<>();
        Map<Name, Keyless.Turns> pools = new HashMap<>();
        (shares == null ? asListed(partitions) : shares.apportion(partitions))
                .forEach((name, own) -> pools.put(name, shared.computeIfAbsent(own, keyless::among)));
        Keyless.Turns others = pools.get(Name.STAR);
        return (routed, record) -> {
            byte[] region = source.require(record);
            Keyless.Turns pool = region == null ? others : pools.getOrDefault(new Name(region), others);
            if (pool == null) {
                throw new IllegalArgumentException(
                        (region == null ? "a record with no region" : "the region " + new Name(region))
                                + " has no partitions. Name it in partitioner.regions, or add a '*' entry");
            }
            return routed == null ? pool.take(record) : Hashes.pick(routed, pool.members);
        };
    }

    @Override
    public void checkNames(Outgoing record) {
        if (source.isInKey && record.key != null && record.key.length > 0 && record.key[0] == 0) source.find(record);
    }

    private Map<Name, BitSet> asListed(int partitions) {
        Map<Name, BitSet> pools = new HashMap<>(listed);
        BitSet rest = Assignments.all(partitions);
        listed.forEach((name, own) -> {
            entries.get(name).checkWithin(own, partitions);
            rest.andNot(own);
        });
        if (listed.size() < entries.size()) {
            if (rest.isEmpty())
                throw entries.get(Name.STAR).error("is left with none of the topic's " + partitions + " partitions");
            pools.put(Name.STAR, rest);
        }
        return pools;
    }
}
