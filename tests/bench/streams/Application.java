import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.processor.StateRestoreListener;

/** What the jobs share. Each takes {@code BROKERS FROM TO [PROPERTY=VALUE]...}. */
final class Application {
    private static final JsonFactory JSON = new JsonFactory();

    private Application() {}

    static void start(StreamsBuilder builder, String[] arguments) {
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
        var streams = new KafkaStreams(builder.build(), settings);
        streams.setGlobalStateRestoreListener(new Stopwatch());
        streams.start();
    }

    /** It stops at the field, where the router checks the rest of the value too. */
    static String field(byte[] json, String name) {
        try (JsonParser parser = JSON.createParser(json)) {
            parser.nextToken();
            while (parser.nextToken() == JsonToken.FIELD_NAME) {
                if (parser.currentName().equals(name)) {
                    return parser.nextTextValue();
                }
                parser.nextToken();
                parser.skipChildren();
            }
            return null;
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Says how long all the restoring has taken, without the start of the JVM and the joining of the group. */
    private static final class Stopwatch implements StateRestoreListener {
        private long began;
        private long records;

        @Override
        public synchronized void onRestoreStart(TopicPartition partition, String store, long first, long end) {
            began = began == 0 ? System.nanoTime() : began;
        }

        @Override
        public void onBatchRestored(TopicPartition partition, String store, long offset, long count) {}

        @Override
        public synchronized void onRestoreEnd(TopicPartition partition, String store, long count) {
            records += count;
            System.err.println("restored " + records + " records in " + (System.nanoTime() - began) / 1e9);
        }
    }
}
