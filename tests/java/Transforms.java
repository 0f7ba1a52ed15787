import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.header.ConnectHeaders;
import org.apache.kafka.connect.header.Header;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;
import org.apache.kafka.connect.transforms.Transformation;
import org.apache.kafka.connect.transforms.predicates.Predicate;

/**
 * Kafka Connect's own transforms, for the tests. It reads a JSON list of jobs, each with the name of a `transform`, its
 * `settings` and some `records`. For each record it prints what comes out, or null, or "refused".
 */
public final class Transforms {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final String PACKAGE = "org.apache.kafka.connect.transforms.";

    private Transforms() {}

    @SuppressWarnings("unchecked")
    public static void main(String[] arguments) throws IOException, ReflectiveOperationException {
        for (JsonNode job : JSON.readTree(System.in)) {
            Map<String, String> settings = new HashMap<>();
            job.get("settings").properties().forEach(it -> settings.put(it.getKey(), it.getValue().asText()));
            Transformation<SinkRecord> transform = (Transformation<SinkRecord>) make(job.get("transform").asText());
            transform.configure(settings);
            Predicate<SinkRecord> predicate = null;
            if (settings.containsKey("predicate")) {
                predicate = (Predicate<SinkRecord>) make("predicates." + settings.get("predicate"));
                predicate.configure(settings);
            }
            JsonConverter converter = new JsonConverter();
            converter.configure(Map.of("schemas.enable", job.get("is_wrapped").asBoolean()), false);
            for (JsonNode given : job.get("records")) {
                SinkRecord record = read(given, converter);
                boolean applies = predicate == null || predicate.test(record) != settings.containsKey("negate");
                try {
                    System.out.println(shown(applies ? transform.apply(record) : record, converter));
                } catch (DataException refusal) {
                    System.out.println("\"refused\"");
                }
            }
        }
    }

    private static Object make(String name) throws ReflectiveOperationException {
        return Class.forName(PACKAGE + name).getConstructor().newInstance();
    }

    private static SinkRecord read(JsonNode given, JsonConverter converter) {
        String topic = given.get("topic").asText();
        ConnectHeaders headers = new ConnectHeaders();
        given.get("headers").forEach(it -> headers.addString(it.get("key").asText(), it.get("value").asText()));
        SchemaAndValue key = converter.toConnectData(topic, bytes(given.get("key")));
        SchemaAndValue value = converter.toConnectData(topic, bytes(given.get("value")));
        return new SinkRecord(topic, 0, key.schema(), key.value(), value.schema(), value.value(), 0,
                given.get("timestamp").asLong(), TimestampType.CREATE_TIME, headers);
    }

    private static JsonNode shown(SinkRecord record, JsonConverter converter) {
        if (record == null) {
            return JSON.nullNode();
        }
        ObjectNode shown = JSON.createObjectNode().put("topic", record.topic());
        shown.put("key", text(converter.fromConnectData(record.topic(), record.keySchema(), record.key())));
        shown.put("value", text(converter.fromConnectData(record.topic(), record.valueSchema(), record.value())));
        var headers = shown.putArray("headers");
        for (Header header : record.headers()) {
            byte[] value = new SimpleHeaderConverter().fromConnectHeader("", header.key(), header.schema(), header.value());
            headers.addObject().put("key", header.key()).put("value", text(value));
        }
        return shown;
    }

    private static byte[] bytes(JsonNode text) {
        return text.isNull() ? null : text.asText().getBytes(StandardCharsets.UTF_8);
    }

    private static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, StandardCharsets.UTF_8);
    }
}
