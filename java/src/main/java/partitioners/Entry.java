package partitioners;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;

import java.util.Arrays;
import java.util.BitSet;
import java.util.Collection;
import java.util.Collections;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.kafka.common.config.ConfigException;

/** One NAME=VALUE of an assignment. */
final class Entry {
    private static final Pattern RANGE = Pattern.compile("([0-9]{1,18})(?: *[-\\u2013] *([0-9]{1,18}))?");

    final String setting;
    final Object name;
    /** Null for a bare name. */
    final Object value;

    final String text;

    private Entry(String setting, Object name, Object value, String text) {
        this.setting = setting;
        this.name = name;
        this.value = value;
        this.text = text;
    }

    static Entry fromText(String setting, String text) {
        String[] parts = text.split("=", 2);
        String name = Values.strip(parts[0]);
        String value = parts.length == 2 ? Values.strip(parts[1]) : null;
        var entry = new Entry(setting, name, value, Values.strip(text));
        if (name.isEmpty() || value != null && (value.isEmpty() || value.contains("="))) {
            throw entry.error("is not NAME=VALUE. Join entries with ';', and write a name with '=' in it as hex:");
        }
        return entry;
    }

    static Entry fromPair(String setting, Object givenName, Object givenValue) {
        Object name = stripped(givenName);
        Object value = "".equals(stripped(givenValue)) ? null : stripped(givenValue);
        return new Entry(setting, name, value, shown(name) + (value == null ? "" : "=" + shown(value)));
    }

    boolean isStar() {
        return "*".equals(name);
    }

    ConfigException error(String problem) {
        return new ConfigException(setting + ": the entry " + Values.quote(text) + " " + problem);
    }

    /** Reads partitions such as "0-3,7". */
    BitSet partitions(Object written) {
        var found = new BitSet();
        for (Object part : parts(written)) {
            Matcher range = RANGE.matcher(part instanceof String ? Values.strip((String) part) : shown(part));
            if (!range.matches()) throw error("has " + Values.quote(part) + " where partitions such as 0-3,7 belong");
            long first = Long.parseLong(range.group(1));
            long last = range.group(2) == null ? first : Long.parseLong(range.group(2));
            if (last < first) throw error("has a reversed range. Write " + last + "-" + first);
            if (last >= Assignments.MOST_PARTITIONS) throw error("is beyond the limit of 50,000 partitions");
            int repeated = found.nextSetBit((int) first);
            if (repeated >= 0 && repeated <= last) throw error("names partition " + repeated + " twice");
            found.set((int) first, (int) last + 1);
        }
        if (found.isEmpty()) throw error("names no partition. Write them as 0-3,7");
        return found;
    }

    void checkWithin(BitSet own, int partitions) {
        if (own.length() > partitions) {
            throw error("names partition " + (own.length() - 1) + ", but the topic has only " + partitions
                    + ", numbered from 0");
        }
    }

    private static Collection<?> parts(Object written) {
        if (written instanceof Collection) return (Collection<?>) written;
        if (!(written instanceof String)) return Collections.singleton(written);
        return Arrays.stream(Values.strip((String) written, "[]").split(","))
                .filter(part -> !Values.strip(part).isEmpty())
                .collect(toList());
    }

    private static Object stripped(Object value) {
        return value instanceof String ? Values.strip((String) value) : value;
    }

    private static String shown(Object value) {
        if (value instanceof Collection)
            return ((Collection<?>) value).stream().limit(20).map(Entry::shown).collect(joining(","));
        return value instanceof byte[] ? Name.hex((byte[]) value) : String.valueOf(value);
    }
}
