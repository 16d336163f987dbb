package partitioners;

import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads the JSON that Python's json module reads. kafka-clients has no parser, and this module adds no library. */
final class Json {
    private static final Pattern NUMBER =
            Pattern.compile("-?(?:0|[1-9][0-9]*)(?:\\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|NaN|-?Infinity");
    private static final Pattern CODE_UNIT = Pattern.compile("\\p{XDigit}{4}");
    private static final int DEEPEST = 1000;

    private final String text;
    private final Function<String, Object> numbers;
    private final Function<List<List<Object>>, Object> objects;
    private int at;

    static final class Malformed extends Exception {
        private static final long serialVersionUID = 1;

        Malformed(String problem) {
            super(problem, null, false, false);
        }
    }

    private Json(String text, Function<String, Object> numbers, Function<List<List<Object>>, Object> objects) {
        this.text = text;
        this.numbers = numbers;
        this.objects = objects;
    }

    /** {@code numbers} is given each number's text, and {@code objects} each object's pairs of name and value. */
    static Object parse(String text, Function<String, Object> numbers, Function<List<List<Object>>, Object> objects)
            throws Malformed {
        var parser = new Json(text, numbers, objects);
        Object value = parser.value(0);
        parser.skipSpaces();
        if (parser.at < text.length()) throw parser.expected("the end");
        return value;
    }

    static Object number(String text) {
        return text.matches("-?[0-9]+") ? new BigInteger(text) : (Object) Double.valueOf(text);
    }

    /** Of a name that is given twice, the last value counts. */
    static Map<Object, Object> map(List<List<Object>> pairs) {
        Map<Object, Object> map = new LinkedHashMap<>();
        for (List<Object> pair : pairs) map.put(pair.get(0), pair.get(1));
        return map;
    }

    /** Leaves out a byte order mark. */
    static String withoutMark(String text) {
        return text.startsWith("\ufeff") ? text.substring(1) : text;
    }

    private Object value(int depth) throws Malformed {
        if (depth > DEEPEST) throw expected("less nesting");
        if (take("\"")) return string();
        if (take("{")) return object(depth);
        if (take("[")) return array(depth);
        if (take("true")) return true;
        if (take("false")) return false;
        if (take("null")) return null;
        Matcher number = NUMBER.matcher(text).region(at, text.length());
        if (!number.lookingAt()) throw expected("a value");
        at = number.end();
        return numbers.apply(number.group());
    }

    private Object object(int depth) throws Malformed {
        List<List<Object>> pairs = new ArrayList<>();
        if (!take("}")) {
            do {
                require("\"");
                String name = string();
                require(":");
                pairs.add(Arrays.asList(name, value(depth + 1)));
            } while (take(","));
            require("}");
        }
        return objects.apply(pairs);
    }

    private List<Object> array(int depth) throws Malformed {
        List<Object> items = new ArrayList<>();
        if (!take("]")) {
            do {
                items.add(value(depth + 1));
            } while (take(","));
            require("]");
        }
        return items;
    }

    private String string() throws Malformed {
        var string = new StringBuilder();
        while (at < text.length() && text.charAt(at) >= ' ') {
            char next = text.charAt(at++);
            if (next == '"') return string.toString();
            string.append(next == '\\' ? escaped() : next);
        }
        throw expected("the end of a string");
    }

    private char escaped() throws Malformed {
        char letter = at < text.length() ? text.charAt(at++) : ' ';
        int simple = "\"\\/bfnrt".indexOf(letter);
        if (simple >= 0) return "\"\\/\b\f\n\r\t".charAt(simple);
        Matcher unit = CODE_UNIT.matcher(text).region(at, text.length());
        if (letter != 'u' || !unit.lookingAt()) throw expected("an escape");
        at = unit.end();
        return (char) Integer.parseInt(unit.group(), 16);
    }

    private boolean take(String token) {
        skipSpaces();
        boolean isNext = text.startsWith(token, at);
        if (isNext) at += token.length();
        return isNext;
    }

    private void require(String token) throws Malformed {
        if (!take(token)) throw expected("'" + token + "'");
    }

    private void skipSpaces() {
        while (at < text.length() && " \t\r\n".indexOf(text.charAt(at)) >= 0) at++;
    }

    private Malformed expected(String what) {
        return new Malformed("expected " + what + " at character " + at);
    }
}
