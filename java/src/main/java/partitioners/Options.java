package partitioners;

import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.config.ConfigException;

/** One strategy's settings, by the names that follow "partitioner.". */
final class Options {
    private final Map<String, Object> settings;
    private final Client client;
    private final boolean readsObjects;
    private boolean readsPrefix;

    Options(Map<String, Object> settings, Client client) {
        this.client = client;
        this.settings = settings;
        String read = Values.word(get("read", "bytes"));
        readsObjects = read.equals("objects");
        if (!readsObjects && !read.equals("bytes")) {
            throw new ConfigException(
                    "partitioner.read must be 'bytes' or 'objects', not " + Values.quote(settings.get("read")));
        }
    }

    boolean readsObjects() {
        return readsObjects;
    }

    boolean has(String setting) {
        return settings.containsKey(setting);
    }

    Object get(String setting, Object otherwise) {
        return settings.getOrDefault(setting, otherwise);
    }

    int integer(String setting, int least, int otherwise) {
        if (!has(setting)) return otherwise;
        return (int) Values.integer("partitioner." + setting, settings.get(setting), least, Integer.MAX_VALUE);
    }

    List<Entry> entries(String setting) {
        return Assignments.entries("partitioner." + setting, get(setting, ""));
    }

    /** Reads a field whose bytes are looked up among these names. */
    Field field(String setting, String otherwise, Set<Name> names) {
        Field field = field(setting, otherwise);
        return readsObjects ? field : Framing.guard(field, names, separator(), client);
    }

    Field route(Set<Name> names) {
        Field route = field("route.by", "key", names);
        return readsObjects ? route : Framing.guardRoute(route, separator(), client);
    }

    String routeName() {
        return field("route.by", "key").name;
    }

    private Field field(String setting, String otherwise) {
        Field field = Field.parse("partitioner." + setting, get(setting, otherwise), separator(), readsObjects);
        readsPrefix |= field.name.equals("prefix");
        return field;
    }

    /** Reads the field that a key is split by. */
    Field subkey(String setting) {
        Field subkey = field(setting, null);
        String route = routeName();
        if (subkey.isInKey && (route.equals("key") || route.equals(subkey.name))) {
            throw new ConfigException("partitioner." + setting + " is " + Values.quote(subkey.name)
                    + ", which is the same for all of a hot key's records, so it would spread nothing. "
                    + "Use a json field, or route.by=prefix");
        }
        return subkey;
    }

    /** Call it once every field has been read. */
    void refuseUnusedSeparator() {
        if (has("separator") && !readsPrefix) {
            throw new ConfigException("partitioner.separator is not used, because no field is 'prefix'. "
                    + "Set partitioner.route.by=prefix, or remove the separator");
        }
    }

    private byte[] separator() {
        Object given = get("separator", ":");
        byte[] separator = Name.bytesOf("partitioner.separator", given);
        if (separator.length == 0) {
            throw new ConfigException("partitioner.separator is empty. Give the text that ends a prefix, such as ':'");
        }
        String bare = given instanceof String ? Values.strip((String) given) : "";
        if (!bare.isEmpty() && !bare.equals(given)) {
            throw new ConfigException(
                    "partitioner.separator is " + Values.quote(given) + ", and its spaces may be a slip. " + "Write "
                            + Values.quote(bare) + ", or '" + Name.hex(separator) + "' if keys do have them");
        }
        return separator;
    }
}
