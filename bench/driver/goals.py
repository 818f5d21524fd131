"""The goals, and the settings that each peer is tried with."""

from dataclasses import replace
from functools import partial

from . import consumer_runs
from .contest import Entrant, Goal
from .parallel_consumer import parallel_consumer
from .relay_runs import backlog, bare_producer, fresh_backlog, latency, writers
from .relays import BareCopy, Debezium, Poller, Relay, Watermill
from .rig import Load

DEBEZIUM = Debezium("debezium", "-Xms2g -Xmx2g -XX:+UseParallelGC")
LEAN_DEBEZIUM = Debezium("lean-debezium", "-Xmx128m -Xss512k -XX:+UseSerialGC"
                                          " -XX:TieredStopAtLevel=1")
DEBEZIUM_FOR_RATE = {
    "max.batch.size": 8192, "max.queue.size": 32768, "poll.interval.ms": 5,
    "producer.override.batch.size": 1_000_000, "producer.override.linger.ms": 20,
    "producer.override.buffer.memory": 134_217_728,
}
DEBEZIUM_FOR_LATENCY = {"poll.interval.ms": 1, "producer.override.linger.ms": 0}


def txbox_relay(load: Load) -> Entrant:
    return Entrant("txbox", partial(backlog, Relay()), load)


def poller(load: Load, *batches: int) -> Entrant:
    return Entrant("poller", partial(backlog, Poller()), load, [{"batch": n} for n in batches])


def bare(load: Load, *windows: int) -> Entrant:
    return Entrant("bare producer", bare_producer, load, [{"window": n} for n in windows])


def bare_copy(load: Load, *windows: int) -> Entrant:
    return Entrant("bare copy", partial(backlog, BareCopy()), load,
                   [{"window": n} for n in windows])


def txbox_consumer(load: Load, handler: str = "update", name: str = "txbox") -> Entrant:
    return Entrant(name, consumer_runs.txbox, load, [{"handler": handler}])


def textbook(load: Load, *connections: int) -> Entrant:
    return Entrant("textbook", consumer_runs.textbook, load,
                   [{"connections": n} for n in connections])


def statements(load: Load, **settings: bool) -> Entrant:
    return Entrant("statements", consumer_runs.statements, load,
                   [{"connections": n, **settings} for n in (2, 4)])


CONSUMER = txbox_consumer(Load(75_000))
LARGE = {"4kib": Load(100_000, size=4096), "256kib": Load(2000, size=262_144)}


def relay_to_kafka() -> list[Goal]:
    ours, hot = txbox_relay(Load(1_000_000)), txbox_relay(Load(1_000_000, keys=1))
    debezium = Entrant("Debezium", partial(backlog, DEBEZIUM), Load(200_000),
                       [{}, DEBEZIUM_FOR_RATE])
    peers = [poller(Load(400_000), 1000, 5000, 20_000, 50_000), debezium]
    hot_peers = [poller(Load(400_000, keys=1), 5000, 20_000, 50_000),
                 Entrant("Debezium", partial(backlog, DEBEZIUM), Load(200_000, keys=1),
                         [DEBEZIUM_FOR_RATE])]
    return [Goal("relay_kafka_vs_peer", ours, peers, 2.2),
            Goal("relay_kafka_vs_debezium", ours, [debezium], 7),
            Goal("relay_kafka_vs_limit", ours, [bare(Load(1_000_000), 20_000, 100_000)], 0.7),
            Goal("relay_kafka_vs_copy", ours, [bare_copy(ours.load, 10_000, 40_000)]),
            Goal("relay_hot_key_vs_peer", hot, hot_peers, 2.2),
            *(goal for name, load in LARGE.items() for goal in relay_large(name, load))]


def relay_large(name: str, load: Load) -> list[Goal]:
    ours, window = txbox_relay(load), 2**24 // load.size
    return [Goal(f"relay_{name}_vs_limit", ours, [bare(load, window)], 0.5),
            Goal(f"relay_{name}_vs_copy", ours, [bare_copy(load, window)])]


def relay_to_rabbitmq() -> list[Goal]:
    load = Load(100_000, "rabbitmq")
    ours = txbox_relay(load)
    watermill = Entrant("Watermill", partial(backlog, Watermill()), replace(load, count=40_000),
                        [{"count": 2000}, {"tables": 32, "batch": 2000, "poll": "10ms"},
                         {"tables": 128, "batch": 2000, "poll": "1s"},
                         {"tables": 256, "batch": 2000, "poll": "1s"}], "watermill")
    return [Goal("relay_rabbitmq_vs_peer", ours, [poller(load, 1000, 10_000), watermill]),
            Goal("relay_rabbitmq_vs_limit", ours, [bare(load, 1000, 10_000)], 0.9)]


def consume() -> list[Goal]:
    # Its poll locks rows that its handlers then fail to lock, so a short lease and no limit on
    # attempts make it much faster.
    tuned = {"connections": 8, "nextMessagesLockInMs": 500, "nextMessagesPollingIntervalInMs": 50,
             "enableMaxAttemptsProtection": False, "enablePoisonousMessageProtection": False}
    inbox = Entrant("inbox", consumer_runs.inbox, Load(6000), [
        {"listener": "polling", "count": 1000},
        {"listener": "polling", "nextMessagesBatchSize": 500, "count": 4000, **tuned},
        {"listener": "replication", **tuned},
    ], "inbox")
    slow_commit = replace(CONSUMER.load, commit_delay_us=1000)
    return [Goal("consume_vs_peer", CONSUMER, [inbox], 35),
            Goal("consume_vs_textbook", CONSUMER, [textbook(Load(12_000), 4, 8)], 8),
            Goal("consume_vs_limit", CONSUMER, [statements(Load(100_000))], 0.8),
            Goal("consume_slow_commit_vs_textbook", txbox_consumer(slow_commit),
                 [textbook(replace(slow_commit, count=8000), 8)], 10),
            Goal("consume_batch_vs_limit", txbox_consumer(Load(300_000), "update_batch"),
                 [statements(Load(400_000), batch=True)], 0.75)]


def consume_failing() -> list[Goal]:
    load = Load(100_000)  # long enough that the wait for the last retry counts for little
    clean = txbox_consumer(load, name="clean")
    return [Goal(f"consume_{handler}_vs_clean", txbox_consumer(load, handler), [clean], 0.75)
            for handler in ("failing", "failing_late")]


def consume_calling(handler: str) -> Goal:
    load = Load(100_000, keys=10_000)
    ours = Entrant("txbox", consumer_runs.txbox_within_bounds, load, [{"handler": handler}])
    peer = Entrant("Parallel Consumer", parallel_consumer, replace(load, count=25_000),
                   [{"handler": handler, "threads": threads, "buffer": buffer}
                    for threads, buffer in ((512, 4096), (512, 32_768), (1024, 8192))],
                   "parallel-consumer")
    return Goal(f"consume_{handler}_vs_peer", ours, [peer], 2)


def random_ids() -> Goal:
    rising = Load(100_000, old_claims=50_000_000)
    return Goal("consume_random_ids_vs_rising", txbox_consumer(replace(rising, random_ids=True)),
                [txbox_consumer(rising, name="rising")], 0.6)


def pinned() -> Goal:
    ours, clean = (Entrant(name, fresh_backlog, Load(1_000_000), [{"pinned": name == "txbox"}])
                   for name in ("txbox", "clean"))
    return Goal("relay_pinned_vs_clean", ours, [clean], 0.9)


def prompt_poller(load: Load, *idle_us: int) -> Entrant:
    return Entrant("poller", partial(latency, Poller()), load,
                   [{"batch": 1000, "linger": 0, "idle_us": n} for n in idle_us])


def delay() -> Goal:
    load = Load(20_000, per_second=1000)
    peers = [prompt_poller(load, 250, 1000),
             Entrant("Debezium", partial(latency, DEBEZIUM), load, [DEBEZIUM_FOR_LATENCY])]
    return Goal("latency_vs_peer", Entrant("txbox", partial(latency, Relay()), load), peers, 1,
                "p99_ms")


def memory() -> Goal:
    load = Load(100_000)
    debezium = Entrant("Debezium", partial(backlog, LEAN_DEBEZIUM), load)
    return Goal("memory_vs_peer", txbox_relay(load), [debezium], 10, "peak_mib")


def publish(name: str, update: bool, target: float | None = None) -> Goal:
    load, variants = Load(30_000), [{"update": update}]
    return Goal(name, Entrant("txbox", partial(writers, Relay()), load, variants),
                [Entrant("INSERT", partial(writers, Poller()), load, variants)], target)


GOALS = [*relay_to_kafka(), *relay_to_rabbitmq(), pinned(), delay(), memory(),
         publish("publish_vs_insert", True, 0.85), *consume(), *consume_failing(),
         consume_calling("calling"), consume_calling("reading_and_calling"), random_ids()]
