import java.io.BufferedWriter;
import java.io.OutputStreamWriter;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Kafka's own client, as the other side of the router's.
 *
 * <p>{@code write BROKERS TOPIC:PARTITION:HOW...} writes seeded records, where HOW is a codec or
 * {@code transactions}. {@code read BROKERS TOPIC...} prints every committed record on a line.
 */
final class Peer {
    private static final int RECORDS = 1500;
    private static final String[] HEADER_NAMES = {"twice", "twice", "", "nul\0inside", "\u00e9"};

    private Peer() {}

    public static void main(String[] arguments) {
        var rest = List.of(arguments).subList(2, arguments.length);
        if (arguments[0].equals("read")) {
            read(arguments[1], rest);
            return;
        }
        for (var order : rest) {
            var parts = order.split(":");
            var partition = new TopicPartition(parts[0], Integer.parseInt(parts[1]));
            if (parts[2].equals("transactions")) {
                writeTransactions(arguments[1], partition);
            } else {
                write(arguments[1], partition, parts[2]);
            }
        }
    }

    private static KafkaProducer<byte[], byte[]> producer(String brokers, String name, String value) {
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", brokers, name, value));
        settings.putAll(Map.of("linger.ms", 1000, "batch.size", 200_000));
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    /** Its batches have from one record to hundreds. */
    private static void write(String brokers, TopicPartition partition, String codec) {
        var random = new Random(partition.partition());
        try (var producer = producer(brokers, "compression.type", codec)) {
            for (int number = 0; number < RECORDS; number++) {
                producer.send(record(partition, number, random));
                if (random.nextInt(number < 50 ? 2 : 200) == 0) {
                    producer.flush();
                }
            }
        }
    }

    /** Two producers take turns, so that committed batches lie inside aborted transactions. */
    private static void writeTransactions(String brokers, TopicPartition partition) {
        var random = new Random(partition.partition());
        try (var one = producer(brokers, "transactional.id", partition + ".one");
                var other = producer(brokers, "transactional.id", partition + ".other")) {
            var both = List.of(one, other);
            both.forEach(KafkaProducer::initTransactions);
            int number = 0;
            for (int round = 0; round < 8; round++) {
                both.forEach(KafkaProducer::beginTransaction);
                for (var producer : List.of(one, other, one)) {
                    for (int count = 1 + random.nextInt(90); count > 0; count--) {
                        producer.send(record(partition, number++, random));
                    }
                    producer.flush();
                }
                for (int index = 0; index < 2; index++) {
                    if ((round >> index & 1) == 0) {
                        both.get(index).abortTransaction();
                    } else {
                        both.get(index).commitTransaction();
                    }
                }
            }
        }
    }

    /** Each fifth key comes twice, so compaction leaves holes inside batches. */
    private static ProducerRecord<byte[], byte[]> record(TopicPartition to, int number, Random random) {
        boolean mayLackKey = !to.topic().startsWith("compacted");
        var named = ("key-" + (number % 5 == 4 ? number - 1 : number)).getBytes(StandardCharsets.UTF_8);
        var key = mayLackKey && random.nextInt(4) == 0 ? bytes(random, 3) : named;
        long timestamp = 1_700_000_000_000L + number * 10L - random.nextInt(1000);
        var record = new ProducerRecord<>(to.topic(), to.partition(), timestamp, key, bytes(random, 200));
        for (int count = random.nextInt(50) == 0 ? 70 : random.nextInt(4); count > 0; count--) {
            record.headers().add(HEADER_NAMES[random.nextInt(HEADER_NAMES.length)], bytes(random, 8));
        }
        return record;
    }

    private static byte[] bytes(Random random, int most) {
        if (random.nextInt(10) == 0) {
            return null;
        }
        var bytes = new byte[random.nextInt(10) == 0 ? 0 : random.nextInt(most)];
        for (int index = 0; index < bytes.length; index++) {
            bytes[index] = (byte) (random.nextInt(4) * 85);
        }
        return bytes;
    }

    private static void read(String brokers, List<String> topics) {
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed");
        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, bytes, bytes);
                var out = new PrintWriter(new BufferedWriter(new OutputStreamWriter(System.out, StandardCharsets.UTF_8)))) {
            var partitions = new ArrayList<TopicPartition>();
            for (var topic : topics) {
                consumer.partitionsFor(topic).forEach(it -> partitions.add(new TopicPartition(topic, it.partition())));
            }
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
                consumer.poll(Duration.ofMillis(100)).forEach(record -> out.println(line(record)));
            }
        }
    }

    private static String line(ConsumerRecord<byte[], byte[]> record) {
        var line = new StringBuilder(record.topic() + " " + record.partition() + " " + record.timestamp());
        line.append(' ').append(hex(record.key())).append(' ').append(hex(record.value()));
        for (var header : record.headers()) {
            line.append(' ').append(hex(header.key().getBytes(StandardCharsets.UTF_8))).append('=').append(hex(header.value()));
        }
        return line.toString();
    }

    private static String hex(byte[] bytes) {
        return bytes == null ? "null" : "0x" + HexFormat.of().formatHex(bytes);
    }
}
