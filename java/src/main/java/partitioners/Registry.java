package partitioners;

import static java.util.stream.Collectors.joining;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.ToIntFunction;
import org.apache.kafka.common.config.ConfigException;

/** Finds a strategy by its name. */
final class Registry {
    private static final List<String> PINNING = List.of("partitions", "pins", "pins.subkey", "read");
    private static final List<String> ROUTING = with(PINNING, "route.by", "separator");
    private static final List<String> SPREADING = with(ROUTING, "sticky.bytes");
    private static final Map<String, Kind> KINDS = new LinkedHashMap<>();

    static {
        spreading("java", Hashes::java);
        add("stable", with(ROUTING, "base"), true, Stable::new);
        add("region", with(ROUTING, "regions", "region.from"), true, Region::new);
        add("weighted", with(ROUTING, "weights"), true, Weighted::new);
        add("hot_key", with(ROUTING, "hot.mode", "hot.keys", "hot.subkey"), true, HotKey::new);
        add("single", PINNING, false, options -> (partitions, keyless) -> (routed, record) -> 0);
        add("consistent_random", SPREADING, true, Registry::consistentRandom);
        hashingAll("consistent", Hashes::crc32);
        spreading("murmur2_random", Hashes::java);
        hashingAll("murmur2", Hashes::java);
        spreading("fnv1a_random", Hashes::sarama);
        hashingAll("fnv1a", Hashes::sarama);
        spreading("sarama", Hashes::sarama);
        spreading("sarama_reference", Hashes::saramaReference);
        spreading("kafkajs_legacy", Hashes::kafkajsLegacy);
        spreading("java_hashcode", Hashes::javaHashcode);
        spreading("murmur3", Hashes::murmur3);
    }

    private Registry() {}

    /** A key whose prefix or field is empty is still a key, and must keep its order. */
    private static Strategy consistentRandom(Options options) {
        boolean isByKey = options.routeName().equals("key");
        return new Modular(Hashes::crc32, isByKey ? Modular.Spread.ABSENT_OR_EMPTY : Modular.Spread.ABSENT);
    }

    static final class Kind {
        final String name;
        final List<String> takes;
        /** Whether it leaves records with no key to {@link Keyless}. */
        final boolean spreadsKeyless;

        final Function<Options, Strategy> reader;

        Kind(String name, List<String> takes, boolean spreadsKeyless, Function<Options, Strategy> reader) {
            this.name = name;
            this.takes = takes;
            this.spreadsKeyless = spreadsKeyless;
            this.reader = reader;
        }

        void refuseUnused(String setting) {
            if (takes.contains(setting)) return;
            String users = KINDS.values().stream()
                    .filter(kind -> kind.takes.contains(setting))
                    .map(kind -> kind.name)
                    .collect(joining(", "));
            List<String> known = with(takes, "max.block.ms", "topics");
            known.addAll(KeylessSettings.NAMES);
            throw new ConfigException(Values.quote("partitioner." + setting)
                    + (users.isEmpty() ? " is not a setting." : " is not used by " + name + ", but by " + users + ".")
                    + Values.suggestion(setting, known, "partitioner.")
                    + " " + name + " takes partitioner." + String.join(", partitioner.", known));
        }
    }

    static Kind find(Object given) {
        if (given == null || Values.word(given).isEmpty()) {
            throw new ConfigException("the setting 'partitioner' is required, because any default would move "
                    + "someone's keys. Use 'java' to place keys as Java does");
        }
        String name = Values.word(given);
        if (KINDS.containsKey(name)) return KINDS.get(name);
        if (name.equals("managed")) {
            throw new ConfigException("partitioner=managed follows the rule that is stored in Kafka, which only the "
                    + "Python package's producers can do. Name a strategy here: `partitioners show TOPIC` gives it");
        }
        if (List.of("sticky", "round_robin", "random").contains(name)) {
            throw new ConfigException("partitioner=" + name + " fixes no key's partition, so Java does not serve it. "
                    + "Remove partitioner.class, and set Kafka's own partitioner.ignore.keys=true");
        }
        throw new ConfigException("partitioner: there is no strategy " + Values.quote(given) + "."
                + Values.suggestion(name, KINDS.keySet(), "") + " The names in Java are "
                + String.join(", ", KINDS.keySet()) + "; it cannot run a partitioner that is written in Python");
    }

    private static void spreading(String name, ToIntFunction<byte[]> hash) {
        add(name, SPREADING, true, options -> new Modular(hash, Modular.Spread.ABSENT));
    }

    private static void hashingAll(String name, ToIntFunction<byte[]> hash) {
        add(name, ROUTING, false, options -> new Modular(hash, Modular.Spread.NONE));
    }

    private static void add(
            String name, List<String> takes, boolean spreadsKeyless, Function<Options, Strategy> reader) {
        KINDS.put(name, new Kind(name, takes, spreadsKeyless, reader));
    }

    private static List<String> with(List<String> settings, String... more) {
        List<String> all = new ArrayList<>(settings);
        all.addAll(List.of(more));
        return all;
    }
}
