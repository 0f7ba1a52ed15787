import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;

/** Keeps the NYSE trades: {@code Filter BROKERS FROM TO [PROPERTY=VALUE]...}. */
final class Filter {
    private static final JsonFactory JSON = new JsonFactory();

    private Filter() {}

    public static void main(String[] arguments) {
        var settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", arguments[2]);
        settings.put("state.dir", "state");
        settings.put("num.stream.threads", "2");
        settings.put("max.poll.records", "5000");
        settings.put("batch.size", "262144");
        settings.put("linger.ms", "20");
        settings.put("compression.type", "lz4");
        for (int index = 3; index < arguments.length; index++) {
            String[] setting = arguments[index].split("=", 2);
            settings.put(setting[0], setting[1]);
        }

        var bytes = Serdes.ByteArray();
        var builder = new StreamsBuilder();
        builder.stream(arguments[1], Consumed.with(bytes, bytes))
                .filter((key, value) -> value == null || isNyse(value))
                .to(arguments[2], Produced.with(bytes, bytes));
        new KafkaStreams(builder.build(), settings).start();
    }

    /** It stops at the field, where the router checks the rest of the value too. */
    private static boolean isNyse(byte[] value) {
        try (JsonParser parser = JSON.createParser(value)) {
            parser.nextToken();
            while (parser.nextToken() == JsonToken.FIELD_NAME) {
                if (parser.currentName().equals("marketid")) {
                    return "nyse".equals(parser.nextTextValue());
                }
                parser.nextToken();
                parser.skipChildren();
            }
            return false;
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
