package partitioners;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.PartitionInfo;
import org.apache.kafka.common.config.ConfigException;

/** One strategy with its settings, checked and ready to be laid out over any topic. */
final class Choice {
    private static final int DEFAULT_STICKY_BYTES = 16384;

    final Registry.Kind kind;
    private final KeylessSettings keyless;
    private final Strategy strategy;
    private final Field route;
    /** 0 for all of the topic's partitions. */
    private final int fixedCount;

    private final int stickyBytes;
    private final String rack;
    private final boolean isPlainJava;

    /** {@code given} has the names that follow "partitioner.". {@code topLevel} is null if this is it. */
    Choice(Object name, Map<String, Object> given, Choice topLevel, Client client) {
        Map<String, Object> settings = new LinkedHashMap<>(given);
        // Kafka's own max.block.ms is what bounds the wait here.
        Object maxBlock = settings.remove("max.block.ms");
        if (maxBlock != null) Values.integer("partitioner.max.block.ms", maxBlock, 0, Integer.MAX_VALUE);
        keyless = new KeylessSettings(settings, topLevel == null ? null : topLevel.keyless);
        kind = Registry.find(name);
        settings.keySet().forEach(kind::refuseUnused);

        var options = new Options(settings, client);
        strategy = Pins.around(kind.reader.apply(options), options);
        route = options.route(strategy.namedKeys());
        fixedCount = options.integer("partitions", 1, 0);
        stickyBytes = options.integer("sticky.bytes", 0, DEFAULT_STICKY_BYTES);
        options.refuseUnusedSeparator();
        isPlainJava = kind.name.equals("java")
                && route.name.equals("key")
                && strategy.namedKeys().isEmpty()
                && !options.readsObjects();
        rack = keyless.isRackAware && kind.spreadsKeyless ? client.rack : null;
        if ("".equals(rack)) {
            throw new ConfigException("partitioner.rack.aware needs client.rack: the rack that this producer is in");
        }
        if (fixedCount > 0) strategy.over(fixedCount, new Keyless(List.of(), fixedCount, stickyBytes, rack));
    }

    Placement over(List<PartitionInfo> metadata) {
        if (metadata.isEmpty()) throw new ConfigException("the metadata has no partitions");
        if (fixedCount > metadata.size()) {
            throw new ConfigException("partitioner.partitions is " + fixedCount + ", but the topic has only "
                    + metadata.size() + ". Lower the setting, or grow the topic");
        }
        int partitions = fixedCount > 0 ? fixedCount : metadata.size();
        Strategy.Rule rule = strategy.over(partitions, new Keyless(metadata, partitions, stickyBytes, rack));
        return new Placement(route, rule, partitions, isPlainJava);
    }

    /** For a strategy that has its own rule for records with no key. */
    void refuseKeylessSettings() {
        if (keyless.demand == null) return;
        throw new ConfigException(Values.quote(keyless.demand) + " is not used by " + kind.name
                + ", which has its own rule for records with no key. Remove it, or use a strategy such as java");
    }
}
