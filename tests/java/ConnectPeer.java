import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.apache.kafka.connect.data.Date;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.json.JsonConverter;

/**
 * Kafka's own JsonConverter, for the tests. Each line names its form: `wrapped`, `numeric` or `bare`.
 *
 * <p>`write` prints one order in each form. `read` takes such lines, and prints the values that a sink would get.
 */
public final class ConnectPeer {
    private ConnectPeer() {}

    public static void main(String[] arguments) throws IOException {
        if (arguments[0].equals("write")) {
            Struct order = order();
            for (String form : List.of("wrapped", "numeric", "bare")) {
                byte[] json = converter(form).fromConnectData("orders", order.schema(), order);
                System.out.println(form + " " + new String(json, StandardCharsets.UTF_8));
            }
            return;
        }
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = lines.readLine(); line != null; line = lines.readLine()) {
            String[] parts = line.split(" ", 2);
            byte[] json = parts[1].getBytes(StandardCharsets.UTF_8);
            System.out.println(shown(converter(parts[0]).toConnectData("orders", json).value()));
        }
    }

    private static JsonConverter converter(String form) {
        JsonConverter converter = new JsonConverter();
        String decimals = form.equals("wrapped") ? "BASE64" : "NUMERIC";
        converter.configure(Map.of("schemas.enable", !form.equals("bare"), "decimal.format", decimals), false);
        return converter;
    }

    private static Struct order() {
        Schema item = SchemaBuilder.struct().field("price", Decimal.schema(2)).field("count", Schema.INT8_SCHEMA).build();
        Schema order = SchemaBuilder.struct()
                .name("shop.Order")
                .field("id", Schema.INT64_SCHEMA)
                .field("pin", Schema.INT32_SCHEMA)
                .field("tier", SchemaBuilder.string().defaultValue("basic").build())
                .field("total", Decimal.schema(2))
                .field("due", Date.SCHEMA)
                .field("at", Timestamp.SCHEMA)
                .field("scan", Schema.BYTES_SCHEMA)
                .field("items", SchemaBuilder.array(item).build())
                .field("fees", SchemaBuilder.map(Schema.INT32_SCHEMA, Decimal.schema(1)).build())
                .build();
        return new Struct(order)
                .put("id", Long.MAX_VALUE)
                .put("pin", 1234)
                .put("tier", "gold")
                .put("total", new BigDecimal("12345678901234567890.10"))
                .put("due", new java.util.Date(86_400_000L))
                .put("at", new java.util.Date(1_700_000_000_847L))
                .put("scan", new byte[] {0, -1})
                .put("items", List.of(new Struct(item).put("price", new BigDecimal("-1.50")).put("count", (byte) 100)))
                .put("fees", Map.of(7, new BigDecimal("0.5")));
    }

    /** With each value's class, since a wrong schema shows as a value of another. */
    private static String shown(Object value) {
        if (value instanceof Struct struct) {
            return struct.schema().fields().stream()
                    .map(field -> field.name() + "=" + shown(struct.get(field)))
                    .collect(Collectors.joining(" ", "{", "}"));
        } else if (value instanceof Map<?, ?> map) {
            Map<String, String> sorted = new TreeMap<>();
            map.forEach((key, inner) -> sorted.put(key.toString(), shown(inner)));
            return sorted.toString().replace(",", "");
        } else if (value instanceof List<?> list) {
            return list.stream().map(ConnectPeer::shown).collect(Collectors.joining(" ", "[", "]"));
        } else if (value instanceof byte[] bytes) {
            return "bytes:" + HexFormat.of().formatHex(bytes);
        } else if (value instanceof java.util.Date date) {
            return date.toInstant().toString();
        }
        return value == null ? "null" : value.getClass().getSimpleName() + ":" + value;
    }
}
