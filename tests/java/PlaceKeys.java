import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.hash.Hashing;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HexFormat;
import org.apache.kafka.common.utils.Utils;

/** hashCode or murmur3: for each "COUNT KEY" line (the key in hex), prints its partition. */
public class PlaceKeys {
    public static void main(String[] args) throws Exception {
        if (args[0].equals("versions")) {
            System.out.println("Java " + Runtime.version().feature() + ", " + Versions.guava() + ", " + Versions.kafka());
            return;
        }
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            String[] parts = line.split(" ", 2);
            byte[] key = HexFormat.of().parseHex(parts[1]);
            int hash = args[0].equals("hashCode")
                    ? Utils.abs(new String(key, UTF_8).hashCode())
                    : Utils.toPositive(Hashing.murmur3_32_fixed().hashBytes(key).asInt());
            System.out.println(hash % Integer.parseInt(parts[0]));
        });
    }
}
