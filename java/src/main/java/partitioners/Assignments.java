package partitioners;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import org.apache.kafka.common.config.ConfigException;

/** Reads assignments: NAME=VALUE entries joined by ";", or the same as a Map, a List or JSON. */
final class Assignments {
    static final int MOST_PARTITIONS = 50_000;
    private static final int MOST_ENTRIES = 50_000;
    private static final int LONGEST_TEXT = 4_000_000;

    private static final Pattern BETWEEN_ENTRIES = Pattern.compile("[;\\uff1b\\r\\n]");
    private static final Pattern COMMA_BEFORE_ENTRY = Values.withSpaces(",(?=[^,=]*=|\\s*\\*\\s*\\z)");
    private static final Pattern START_OF_JSON = Values.withSpaces("\\s*(\\{\\s*\"|\\[\\s*[\"0-9])");
    /** Several names in one, stray quotes, or half of a pair of brackets. */
    private static final Pattern LOOKS_LIKE_SYNTAX =
            Pattern.compile("[,;\\uff0c\\ufeff]|^[\"']|[\"']\\z|^\\[|^\\{[^}]*\\z|^[^\\[{]*[\\]}]\\z");

    private Assignments() {}

    static List<Entry> entries(String setting, Object written) {
        Object given = decoded(setting, written);
        List<Entry> found = new ArrayList<>();
        if (given instanceof String) {
            for (String text : BETWEEN_ENTRIES.split((String) given)) addFromText(setting, text, found);
        } else if (given instanceof Map) {
            ((Map<?, ?>) given).forEach((name, value) -> found.add(Entry.fromPair(setting, name, value)));
        } else if (given instanceof Collection) {
            for (Object item : (Collection<?>) given) found.add(fromItem(setting, item));
        } else {
            throw new ConfigException(
                    setting + " must be NAME=VALUE entries joined by ';', not " + Values.quote(given));
        }
        if (found.size() > MOST_ENTRIES)
            throw new ConfigException(setting + " has more than 50,000 entries, which is the limit");
        return found;
    }

    /** Returns JSON text as a list, of pairs for an object, and anything else as it is. */
    static Object decoded(String setting, Object given) {
        if (!(given instanceof String)) return given;
        String text = Json.withoutMark((String) given);
        if (text.length() > LONGEST_TEXT) {
            throw new ConfigException(setting + " is longer than 4,000,000 characters, which is the limit");
        }
        if (!START_OF_JSON.matcher(text).lookingAt()) return text;
        try {
            return Json.parse(text, Json::number, pairs -> pairs);
        } catch (Json.Malformed error) {
            throw new ConfigException(setting + " begins as JSON does, but is not JSON: " + error.getMessage());
        }
    }

    static Map<Name, Entry> byName(List<Entry> entries) {
        Map<Name, Entry> named = new LinkedHashMap<>();
        for (Entry entry : entries) {
            if (entry.name instanceof String
                    && LOOKS_LIKE_SYNTAX.matcher((String) entry.name).find()) {
                throw entry.error(
                        "may not name what it seems to. Give each name an entry of its own, with no quotes or "
                                + "brackets, or write this exact name as hex:");
            }
            String where = entry.setting + ", in the entry " + Values.quote(entry.text);
            Entry earlier = named.put(entry.isStar() ? Name.STAR : new Name(Name.bytesOf(where, entry.name)), entry);
            if (earlier != null) throw entry.error("gives a name twice: see " + Values.quote(earlier.text));
        }
        return named;
    }

    static void refuseOverlaps(List<Map.Entry<BitSet, Entry>> claims, String cure) {
        Map<Integer, Entry> owners = new HashMap<>();
        for (var claim : claims) {
            claim.getKey().stream().forEach(partition -> {
                Entry earlier = owners.put(partition, claim.getValue());
                if (earlier == null) return;
                throw claim.getValue()
                        .error("shares partition " + partition + " with " + Values.quote(earlier.text) + ". " + cure);
            });
        }
    }

    static void checkSize(String strategy, int partitions) {
        if (partitions > MOST_PARTITIONS) {
            throw new ConfigException(strategy + " serves at most 50,000 partitions, not " + partitions);
        }
    }

    static BitSet all(int partitions) {
        var all = new BitSet();
        all.set(0, partitions);
        return all;
    }

    /** After a value, a comma in place of the semicolon can be read only one way. */
    private static void addFromText(String setting, String text, List<Entry> found) {
        int valueStart = text.contains("=") ? text.indexOf('=') + 1 : text.length();
        String[] pieces = COMMA_BEFORE_ENTRY.split(text.substring(valueStart), -1);
        pieces[0] = text.substring(0, valueStart) + pieces[0];
        for (String piece : pieces) {
            if (!Values.strip(piece).isEmpty()) found.add(Entry.fromText(setting, piece));
        }
    }

    private static Entry fromItem(String setting, Object item) {
        if (item instanceof String) return Entry.fromText(setting, (String) item);
        List<?> pair = item instanceof List ? (List<?>) item : List.of();
        return pair.size() == 2
                ? Entry.fromPair(setting, pair.get(0), pair.get(1))
                : Entry.fromPair(setting, item, null);
    }
}
