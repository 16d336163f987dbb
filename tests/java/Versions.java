import java.io.IOException;
import java.util.Properties;

/** The versions of the libraries that a fixture is recorded from, as their own jars give them. */
class Versions {
    static String kafka() throws IOException {
        return "org.apache.kafka:kafka-clients " + read("/kafka/kafka-version.properties");
    }

    static String guava() throws IOException {
        return "com.google.guava:guava " + read("/META-INF/maven/com.google.guava/guava/pom.properties");
    }

    private static String read(String resource) throws IOException {
        var properties = new Properties();
        properties.load(Versions.class.getResourceAsStream(resource));
        return properties.getProperty("version");
    }
}
