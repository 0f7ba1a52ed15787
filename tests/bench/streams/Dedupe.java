import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Keeps each account's first trade of an hour, in a store in memory with a changelog. It purges nothing. */
final class Dedupe extends ContextualFixedKeyProcessor<byte[], byte[], byte[]> {
    private static final long HOUR = 3_600_000;
    private KeyValueStore<String, Long> seen;

    public static void main(String[] arguments) {
        var bytes = Serdes.ByteArray();
        var builder = new StreamsBuilder();
        builder.addStateStore(Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("seen"), Serdes.String(), Serdes.Long()));
        builder.stream(arguments[1], Consumed.with(bytes, bytes))
                .processValues(Dedupe::new, "seen")
                .to(arguments[2], Produced.with(bytes, bytes));
        Application.start(builder, arguments);
    }

    @Override
    public void init(FixedKeyProcessorContext<byte[], byte[]> context) {
        super.init(context);
        seen = context.getStateStore("seen");
    }

    @Override
    public void process(FixedKeyRecord<byte[], byte[]> trade) {
        String account = Application.field(trade.value(), "account");
        Long first = seen.get(account);
        if (first == null || trade.timestamp() - first >= HOUR) {
            seen.put(account, trade.timestamp());
            context().forward(trade);
        }
    }
}
