package partitioners;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toList;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigException;

/** A dotted path, and what it finds in JSON or in maps and lists. */
final class Path {
    /** The field's name, in one spelling. */
    final String name;

    private final List<String> steps;

    Path(String setting, String kind, String path) {
        String[] written = (path.startsWith("$.") ? path.substring(2) : path).split("\\.", -1);
        steps = Arrays.stream(written).map(Values::strip).collect(toList());
        if (steps.contains("")) {
            throw new ConfigException(
                    setting + ": " + Values.quote(path) + " is not a dotted path, such as customer.id");
        }
        name = kind + ":" + String.join(".", steps);
    }

    byte[] inJson(byte[] json, boolean skipsFrame) {
        return json == null ? null : follow(parse(json, skipsFrame));
    }

    /** Text and bytes are JSON. */
    byte[] inObject(Object root) {
        boolean isJson = root instanceof CharSequence || root instanceof byte[];
        return isJson ? inJson(ObjectBytes.of(root), true) : follow(root);
    }

    private byte[] follow(Object root) {
        Object node = root;
        for (String step : steps) node = within(node, step);
        if (node instanceof Map || node instanceof List || node instanceof Double || node instanceof Float) {
            throw new Field.Unreadable(
                    "the field " + name + " holds " + (node instanceof Number ? "a float" : "an object or array")
                            + ", which cannot be hashed. Route by a string or a whole number");
        }
        return ObjectBytes.of(node);
    }

    private Object parse(byte[] json, boolean skipsFrame) {
        int start = skipsFrame && json.length > Framing.SIZE && json[0] == 0 ? Framing.SIZE : 0;
        try {
            String text = UTF_8.newDecoder()
                    .decode(ByteBuffer.wrap(json, start, json.length - start))
                    .toString();
            // Numbers stay as they were written, so that no language's formatting decides a partition.
            return Json.parse(Json.withoutMark(text), number -> number, Json::map);
        } catch (CharacterCodingException | Json.Malformed error) {
            throw new Field.Unreadable(
                    "the field " + name + " is routed by, but what it reads is not JSON: " + error.getMessage());
        }
    }

    private Object within(Object node, String step) {
        if (node instanceof Map) {
            // By text, since a map's keys may be numbers or Avro's Utf8.
            for (var entry : ((Map<?, ?>) node).entrySet()) {
                if (step.equals(String.valueOf(entry.getKey()))) return entry.getValue();
            }
        } else if (node instanceof List) {
            List<?> items = (List<?>) node;
            BigInteger size = BigInteger.valueOf(items.size());
            BigInteger index = step.chars().allMatch(Character::isDigit) ? new BigInteger(step) : size;
            if (index.compareTo(size) < 0) return items.get(index.intValue());
        } else if (node != null && !(node instanceof Number) && !ObjectBytes.isHashable(node)) {
            // Not Unreadable: Python would find the field, so a split key may not take it for missing.
            throw new IllegalArgumentException("the field " + name + " cannot look inside " + Values.quote(node)
                    + ", which would need that object's library. Give a Map, a List or JSON text");
        }
        return null;
    }
}
