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

/** The field json:PATH. */
final class JsonPath {
    private final List<String> steps;
    private final boolean skipsFrame;

    JsonPath(String setting, String path, boolean skipsFrame) {
        String[] written = (path.startsWith("$.") ? path.substring(2) : path).split("\\.", -1);
        steps = Arrays.stream(written).map(Values::strip).collect(toList());
        if (steps.contains("")) {
            throw new ConfigException(
                    setting + ": " + Values.quote(path) + " is not a dotted path, such as customer.id");
        }
        this.skipsFrame = skipsFrame;
    }

    byte[] find(byte[] value) {
        if (value == null) return null;
        Object node = parse(value);
        for (String step : steps) node = within(node, step);
        if (node instanceof Map || node instanceof List) {
            throw new Field.Unreadable(this + " holds an object or array. Route by a string or number within it");
        }
        return node == null ? null : node.toString().getBytes(UTF_8);
    }

    private Object parse(byte[] value) {
        int start = skipsFrame && value.length > Framing.SIZE && value[0] == 0 ? Framing.SIZE : 0;
        try {
            String text = UTF_8.newDecoder()
                    .decode(ByteBuffer.wrap(value, start, value.length - start))
                    .toString();
            // Numbers stay as they were written, so that no language's formatting decides a partition.
            return Json.parse(Json.withoutMark(text), number -> number, Json::map);
        } catch (CharacterCodingException | Json.Malformed error) {
            throw new Field.Unreadable(
                    this + " is routed by, but the record's value is not JSON: " + error.getMessage());
        }
    }

    private static Object within(Object node, String step) {
        if (node instanceof Map) return ((Map<?, ?>) node).get(step);
        if (!(node instanceof List) || !step.chars().allMatch(Character::isDigit)) return null;
        List<?> items = (List<?>) node;
        var index = new BigInteger(step);
        return index.compareTo(BigInteger.valueOf(items.size())) < 0 ? items.get(index.intValue()) : null;
    }

    @Override
    public String toString() {
        return "the field json:" + String.join(".", steps);
    }
}
