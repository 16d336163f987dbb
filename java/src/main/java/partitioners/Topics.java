package partitioners;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;
import org.apache.kafka.common.config.ConfigException;

/** Reads partitioner.topics. */
final class Topics {
    private static final Pattern NAME = Pattern.compile("[\\p{L}\\p{N}_./:-]+");

    // The part of the syntax that means the same in Java and in Python.
    private static final String ESCAPE = "\\\\[.dw_-]";
    private static final String CLASS = "\\[\\^?-?(?:[A-Za-z0-9]-[A-Za-z0-9]|[A-Za-z0-9_.]|" + ESCAPE + ")++-?\\]";
    private static final String QUANTIFIER = "[*+?]|\\{[0-9]{1,3}(?:,[0-9]{0,3})?\\}";
    private static final Pattern PORTABLE = Pattern.compile("\\^(?:(?:[A-Za-z0-9_./:-]|" + ESCAPE + "|" + CLASS
            + "|\\))(?:" + QUANTIFIER + ")?|\\((?:\\?[:!])?|[|$^])*+");

    private Topics() {}

    /** Returns each topic's name or pattern, with its settings or its strategy's name. */
    static Map<String, Object> entries(Object given) {
        Object topics = given instanceof String ? parse(Values.strip((String) given)) : given;
        if (!(topics instanceof Map)) {
            throw new ConfigException(
                    "partitioner.topics must map each topic to its settings, or to a strategy's name");
        }
        Map<String, Object> entries = new LinkedHashMap<>();
        ((Map<?, ?>) topics).forEach((written, spec) -> {
            String topic = written instanceof String ? Values.strip((String) written) : "";
            if (!isPattern(topic) && !NAME.matcher(topic).matches()) {
                throw new ConfigException("partitioner.topics: " + Values.quote(written) + " is not a topic's name. "
                        + "Name each topic in full, as text, or begin a pattern with ^");
            }
            putOnce(entries, topic, spec);
        });
        return entries;
    }

    static boolean isPattern(String topic) {
        return topic.startsWith("^");
    }

    static Pattern pattern(String text) {
        String problem =
                "Use only literals, '.', \\. \\d \\w, simple classes, groups, (?!), |, $ and greedy quantifiers";
        try {
            if (PORTABLE.matcher(text).matches()) return Pattern.compile(text);
        } catch (PatternSyntaxException error) {
            problem = error.getDescription();
        }
        throw new ConfigException("partitioner.topics: " + Values.quote(text)
                + " is not a pattern that Java and Python share. " + problem);
    }

    private static Object parse(String text) {
        try {
            return Json.parse(text.isEmpty() ? "{}" : text, Json::number, Topics::withoutRepeats);
        } catch (Json.Malformed error) {
            throw new ConfigException(
                    "partitioner.topics is not JSON (" + error.getMessage() + "). Write it as {\"audit\": \"single\"}");
        }
    }

    private static Map<String, Object> withoutRepeats(List<List<Object>> pairs) {
        Map<String, Object> members = new LinkedHashMap<>();
        for (List<Object> pair : pairs) putOnce(members, (String) pair.get(0), pair.get(1));
        return members;
    }

    private static void putOnce(Map<String, Object> members, String name, Object value) {
        if (members.containsKey(name))
            throw new ConfigException("partitioner.topics: " + Values.quote(name) + " is given twice");
        members.put(name, value);
    }
}
