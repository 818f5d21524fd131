import static java.nio.charset.StandardCharsets.US_ASCII;

import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelConsumerOptions.ProcessingOrder;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.sql.SQLException;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.UUID;
import java.util.stream.Collectors;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Confluent's Parallel Consumer in key order, with a handler that makes a slow call and then
 * applies the message once.
 *
 * <p>A line of NAME=VALUE words on standard input starts a consumer, and the next line stops it.
 * Each is answered with a line.
 */
public final class CallingConsumer {
  private static final int CONNECTIONS = 8;
  private static final int CALL_MS = 20;
  private static final int NUMBER_DIGITS = 12;
  private static final String READ = "SELECT last FROM account WHERE id = ?";
  private static final String CLAIM_AND_APPLY =
      "WITH claim AS (INSERT INTO processed (id) VALUES (?) ON CONFLICT DO NOTHING RETURNING id)"
          + " UPDATE account SET applied = applied + 1, in_order = in_order AND last < ?, last = ?"
          + " WHERE id = ? AND EXISTS (SELECT FROM claim)";

  private CallingConsumer() {}

  /** Runs one consumer after another, until its input ends. */
  public static void main(String[] unused) {
    var input = new Scanner(System.in, US_ASCII);
    while (input.hasNextLine()) {
      Map<String, String> settings =
          Arrays.stream(input.nextLine().split(" "))
              .map(word -> word.split("=", 2))
              .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
      boolean reads = settings.get("handler").equals("reading_and_calling");
      try (var pool = openPool(settings);
          var processor = openProcessor(settings)) {
        processor.subscribe(List.of(settings.get("topic")));
        processor.poll(context -> handle(pool, context.getSingleConsumerRecord(), reads));
        System.out.println("started");
        input.nextLine();
      }
      System.out.println("stopped");
    }
  }

  private static HikariDataSource openPool(Map<String, String> settings) {
    var config = new HikariConfig();
    config.setJdbcUrl(settings.get("database"));
    config.setUsername(settings.get("user"));
    config.setPassword(settings.get("password"));
    config.setMaximumPoolSize(CONNECTIONS);
    config.addDataSourceProperty("prepareThreshold", "1");
    return new HikariDataSource(config);
  }

  private static ParallelStreamProcessor<String, byte[]> openProcessor(
      Map<String, String> settings) {
    Map<String, Object> kafka =
        Map.of(
            "bootstrap.servers", settings.get("brokers"),
            "group.id", settings.get("group"),
            "enable.auto.commit", false,
            "auto.offset.reset", "earliest",
            "max.poll.records", 2000,
            "fetch.max.wait.ms", 100);
    return ParallelStreamProcessor.createEosStreamProcessor(
        ParallelConsumerOptions.<String, byte[]>builder()
            .consumer(
                new KafkaConsumer<>(kafka, new StringDeserializer(), new ByteArrayDeserializer()))
            .ordering(ProcessingOrder.KEY)
            .maxConcurrency(Integer.parseInt(settings.get("threads")))
            .messageBufferSize(Integer.parseInt(settings.get("buffer")))
            .build());
  }

  private static void handle(
      HikariDataSource pool, ConsumerRecord<String, byte[]> message, boolean reads) {
    long key = Long.parseLong(message.key());
    long number = Long.parseLong(new String(message.value(), 0, NUMBER_DIGITS, US_ASCII));
    var id = UUID.fromString(new String(message.headers().lastHeader("id").value(), US_ASCII));
    try {
      if (reads) {
        read(pool, key);
      }
      Thread.sleep(CALL_MS);
      claimAndApply(pool, id, key, number);
    } catch (SQLException | InterruptedException failure) {
      throw new IllegalStateException(failure);
    }
  }

  private static void read(HikariDataSource pool, long key) throws SQLException {
    try (var connection = pool.getConnection();
        var statement = connection.prepareStatement(READ)) {
      statement.setLong(1, key);
      if (!statement.executeQuery().next()) {
        throw new SQLException("no such account");
      }
    }
  }

  /** One statement that commits by itself, so one round trip. */
  private static void claimAndApply(HikariDataSource pool, UUID id, long key, long number)
      throws SQLException {
    try (var connection = pool.getConnection();
        var statement = connection.prepareStatement(CLAIM_AND_APPLY)) {
      statement.setObject(1, id);
      statement.setLong(2, number);
      statement.setLong(3, number);
      statement.setLong(4, key);
      statement.executeUpdate();
    }
  }
}
