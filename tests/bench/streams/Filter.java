import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;

/** Keeps the NYSE trades. */
final class Filter {
    private Filter() {}

    public static void main(String[] arguments) {
        var bytes = Serdes.ByteArray();
        var builder = new StreamsBuilder();
        builder.stream(arguments[1], Consumed.with(bytes, bytes))
                .filter((key, value) -> value == null || "nyse".equals(Application.field(value, "marketid")))
                .to(arguments[2], Produced.with(bytes, bytes));
        Application.start(builder, arguments);
    }
}
