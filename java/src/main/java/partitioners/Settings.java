package partitioners;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;

import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.apache.kafka.common.config.ConfigException;

/** Takes our settings out of a producer's, and says which strategy each topic gets. */
final class Settings {
    private static final Pattern MISSPELLED = Pattern.compile("partitioners\\.|partitioner[_-](?!class|cb)");
    /** Stands for "partitioner" itself among the names that follow "partitioner.". */
    private static final String STRATEGY = null;

    private final Client client;
    private final Choice topLevel;
    private final Map<String, Choice> byName = new HashMap<>();
    private final Map<Pattern, Choice> byPattern = new LinkedHashMap<>();

    Settings(Map<String, ?> config) {
        Map<String, Object> ours = ours(config);
        ours.remove("class");
        Object ignoresKeys = ours.remove("ignore.keys");
        if (ignoresKeys != null && Values.isTrue("partitioner.ignore.keys", ignoresKeys)) {
            throw new ConfigException(
                    "partitioner.ignore.keys=true asks for no key to be hashed, and Kafka heeds it only "
                            + "with no partitioner.class. Remove one of the two");
        }
        Object topics = ours.remove("topics");
        client = new Client(config);
        topLevel = new Choice(ours.remove(STRATEGY), ours, null, client);

        boolean anySpreads = topLevel.kind.spreadsKeyless;
        for (var entry : Topics.entries(topics == null ? "" : topics).entrySet()) {
            String topic = entry.getKey();
            Choice choice = topicChoice(topic, entry.getValue());
            if (Topics.isPattern(topic)) byPattern.put(Topics.pattern(topic), choice);
            else byName.put(topic, choice);
            anySpreads |= choice.kind.spreadsKeyless;
        }
        if (!anySpreads) topLevel.refuseKeylessSettings();
    }

    Choice choiceFor(String topic) {
        if (byName.containsKey(topic)) return byName.get(topic);
        List<Pattern> matching = byPattern.keySet().stream()
                .filter(each -> each.matcher(topic).lookingAt())
                .collect(toList());
        if (matching.size() > 1) {
            throw new ConfigException("partitioner.topics: " + Values.quote(topic) + " matches "
                    + matching.stream()
                            .map(each -> Values.quote(each.pattern()))
                            .collect(joining(" and "))
                    + ". Name the topic in full, or narrow the patterns");
        }
        return matching.isEmpty() ? topLevel : byPattern.get(matching.get(0));
    }

    private Choice topicChoice(String topic, Object spec) {
        try {
            Map<?, ?> given =
                    spec instanceof Map ? (Map<?, ?>) spec : spec == null ? Map.of() : Map.of("partitioner", spec);
            Map<String, Object> ours = ours(given);
            for (Object name : given.keySet()) {
                if (isOurs(Values.word(name))) continue;
                throw new ConfigException(Values.quote(name) + " cannot be set for one topic. "
                        + "Only 'partitioner' and the settings that begin with 'partitioner.' can");
            }
            if (ours.containsKey("topics")) throw new ConfigException("partitioner.topics cannot be nested");
            var choice = new Choice(ours.remove(STRATEGY), ours, topLevel, client);
            if (!choice.kind.spreadsKeyless) choice.refuseKeylessSettings();
            return choice;
        } catch (ConfigException error) {
            throw new ConfigException("partitioner.topics, for " + Values.quote(topic) + ": " + error.getMessage());
        }
    }

    private static Map<String, Object> ours(Map<?, ?> config) {
        Map<String, Object> ours = new LinkedHashMap<>();
        Set<String> seen = new HashSet<>();
        for (Object given : config.keySet()) {
            String name = Values.word(given);
            if (MISSPELLED.matcher(name).lookingAt()) {
                throw new ConfigException(Values.quote(given) + " is not a setting. Did you mean "
                        + Values.quote(
                                "partitioner." + name.replaceAll("[_-]", ".").split("\\.", 2)[1]) + "?");
            }
            // Kafka logs a setting as unused unless it is asked for with get.
            Object value = isOurs(name) || name.equals("partitioner_cb") ? config.get(given) : null;
            if (value == null) continue;
            if (!isOurs(name))
                throw new ConfigException("'partitioner_cb' is not a setting. Name a strategy with 'partitioner'");
            if (!seen.add(name))
                throw new ConfigException(Values.quote(name) + " is given twice, in different letter case or spacing");
            Values.refuseGarbled(Values.quote(name), value);
            ours.put(name.equals("partitioner") ? STRATEGY : name.substring("partitioner.".length()), value);
        }
        return ours;
    }

    private static boolean isOurs(String name) {
        return name.equals("partitioner") || name.startsWith("partitioner.");
    }
}
