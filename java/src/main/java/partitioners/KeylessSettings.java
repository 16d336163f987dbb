package partitioners;

import java.util.List;
import java.util.Map;

/** Kafka's own settings for records with no key. They move no key, and a topic inherits them. */
final class KeylessSettings {
    static final String ADAPTIVE = "adaptive.partitioning.enable";
    static final String AVAILABILITY_TIMEOUT = "availability.timeout.ms";
    static final String RACK_AWARE = "rack.aware";
    static final List<String> NAMES = List.of(ADAPTIVE, AVAILABILITY_TIMEOUT, RACK_AWARE);

    final boolean isRackAware;
    /** The full name of a setting that is given here and asks for more than the defaults do, or null. */
    final String demand;

    /** Removes ours from {@code settings}, which has short names. {@code inherited} is null at the top level. */
    KeylessSettings(Map<String, Object> settings, KeylessSettings inherited) {
        Object adaptive = settings.remove(ADAPTIVE);
        Object timeout = settings.remove(AVAILABILITY_TIMEOUT);
        Object rackAware = settings.remove(RACK_AWARE);
        boolean asksAdaptive = adaptive != null && Values.isTrue("partitioner." + ADAPTIVE, adaptive);
        boolean asksTimeout = timeout != null
                && Values.integer("partitioner." + AVAILABILITY_TIMEOUT, timeout, 0, Long.MAX_VALUE) > 0;
        boolean asksRack = rackAware != null && Values.isTrue("partitioner." + RACK_AWARE, rackAware);
        isRackAware = rackAware == null && inherited != null ? inherited.isRackAware : asksRack;
        demand = asksTimeout ? "partitioner." + AVAILABILITY_TIMEOUT : asksRack ? "partitioner." + RACK_AWARE : null;
        if (asksAdaptive) warnUnheeded(ADAPTIVE);
        if (asksTimeout) warnUnheeded(AVAILABILITY_TIMEOUT);
    }

    /** Not an error, since the same settings often serve Python's Producer too, and no key is misplaced. */
    private static void warnUnheeded(String setting) {
        System.getLogger("partitioners")
                .log(
                        System.Logger.Level.WARNING,
                        "partitioner." + setting
                                + " has no effect, because Kafka shows no queues to a custom partitioner. "
                                + "Records with no key are "
                                + "spread over the partitions that have a leader");
    }
}
