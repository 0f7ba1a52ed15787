import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ListTopicsOptions;
import org.apache.kafka.clients.admin.NewPartitionReassignment;
import org.apache.kafka.common.ElectionType;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.TopicPartitionInfo;

/**
 * Moves the leader of every partition, and with it the coordinators, which librdkafka cannot ask
 * for. For each line on stdin it tries once, and prints how many leaders moved.
 */
final class Leaders {
    private Leaders() {}

    public static void main(String[] arguments) throws Exception {
        var orders = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        Map<String, Object> settings =
                Map.of("bootstrap.servers", arguments[0], "request.timeout.ms", 3000, "default.api.timeout.ms", 6000);
        try (Admin admin = Admin.create(settings)) {
            while (orders.readLine() != null) {
                try {
                    System.out.println(move(admin));
                } catch (ExecutionException brokerIsDown) {
                    System.out.println(0);
                }
            }
        }
    }

    private static long move(Admin admin) throws ExecutionException, InterruptedException {
        var names = admin.listTopics(new ListTopicsOptions().listInternal(true)).names().get();
        var orders = new HashMap<TopicPartition, Optional<NewPartitionReassignment>>();
        for (var topic : admin.describeTopics(names).allTopicNames().get().values()) {
            for (var partition : topic.partitions()) {
                var order = new NewPartitionReassignment(withAnotherFirst(partition));
                orders.put(new TopicPartition(topic.name(), partition.partition()), Optional.of(order));
            }
        }
        admin.alterPartitionReassignments(orders).all().get();
        var elections = admin.electLeaders(ElectionType.PREFERRED, orders.keySet()).partitions().get();
        return elections.values().stream().filter(Optional::isEmpty).count();
    }

    private static List<Integer> withAnotherFirst(TopicPartitionInfo partition) {
        var replicas = new ArrayList<>(partition.replicas());
        for (int turns = replicas.size(); turns > 0; turns--) {
            Collections.rotate(replicas, 1);
            if (!replicas.get(0).equals(partition.leader()) && partition.isr().contains(replicas.get(0))) {
                break;
            }
        }
        return replicas.stream().map(Node::id).toList();
    }
}
