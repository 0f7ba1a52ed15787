import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.state.Stores;

/** Keeps the trades of gold accounts, by a join with a global table in memory, which is faster than on RocksDB. */
final class Lookup {
    private Lookup() {}

    public static void main(String[] arguments) {
        var bytes = Serdes.ByteArray();
        var builder = new StreamsBuilder();
        var store = Stores.inMemoryKeyValueStore("accounts");
        var accounts = builder.globalTable(
                arguments[1] + ".accounts", Consumed.with(Serdes.String(), bytes), Materialized.<String, byte[]>as(store));
        builder.stream(arguments[1], Consumed.with(bytes, bytes))
                .join(
                        accounts,
                        (key, trade) -> Application.field(trade, "account"),
                        (trade, account) -> "gold".equals(Application.field(account, "tier")) ? trade : null)
                .filter((key, trade) -> trade != null)
                .to(arguments[2], Produced.with(bytes, bytes));
        Application.start(builder, arguments);
    }
}
