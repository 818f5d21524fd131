"""Other loads than the goals'. They have no targets."""

from dataclasses import replace
from functools import partial

from . import consumer_runs
from .command_runs import commands
from .contest import Entrant, Goal
from .feature_runs import features
from .fill_run import gap_fill
from .goals import (CONSUMER, LARGE, bare, poller, prompt_poller, publish, statements, textbook,
                    txbox_consumer, txbox_relay)
from .relay_runs import latency
from .relays import Relay
from .rig import Load

DATABASES = {"slow_commit": Load(0, commit_delay_us=1000),
             "distant": Load(0, commit_delay_us=1000, round_trip_us=1000)}


def relaying() -> list[Goal]:
    small = Load(1_000_000, size=100)
    hot = Load(3000, "rabbitmq", keys=1)
    steady = Load(4000, "rabbitmq", per_second=1000)
    return [
        *(Goal(f"relay_{name}", txbox_relay(replace(slow, count=1_000_000)),
               [poller(replace(slow, count=400_000), 20_000)]) for name, slow in DATABASES.items()),
        Goal("relay_100b", txbox_relay(small), [bare(small, 100_000)]),
        Goal("relay_million_keys", txbox_relay(Load(1_000_000, keys=1_000_000))),
        Goal("relay_10_million_rows", txbox_relay(Load(10_000_000))),
        Goal("relay_rabbitmq_hot_key", txbox_relay(hot),
             [poller(Load(100_000, "rabbitmq", keys=1), 10_000)]),
        Goal("latency_rabbitmq", Entrant("txbox", partial(latency, Relay()), steady),
             [prompt_poller(steady, 250)], figure="p99_ms"),
        publish("publish_alone", False),
    ]


def consuming() -> list[Goal]:
    loads = {
        "rabbitmq": Load(60_000, "rabbitmq"),
        "rabbitmq_hot_key": Load(40_000, "rabbitmq", keys=1),
        "hot_key": Load(40_000, keys=1),
        "100000_keys": Load(100_000, keys=100_000),
        **LARGE,
    }
    distant = DATABASES["distant"]
    return [
        Goal("consume_vs_limit_with_resets", CONSUMER, [statements(Load(75_000), resets=True)]),
        Goal("consume_distant", txbox_consumer(replace(distant, count=75_000)),
             [textbook(replace(distant, count=4000), 8)]),
        *(Goal(f"consume_{name}", txbox_consumer(load)) for name, load in loads.items()),
        *(Goal(f"consume_{handler}", txbox_consumer(Load(40_000), handler))
          for handler in ("reading", "contending")),
        Goal("gap_fill", Entrant("txbox", gap_fill, Load(1_000_000))),
        Goal("replay", Entrant("txbox", consumer_runs.replay, Load(100_000))),
        Goal("replay_million_followers",
             Entrant("txbox", consumer_runs.replay, Load(1_000_000, keys=1))),
    ]


def scaling_out() -> list[Goal]:
    replicated = Load(1_000_000, replicas=3)
    load = Load(100_000)
    one, *several = (Entrant(f"{count} running", consumer_runs.instances, load,
                             [{"instances": count}]) for count in (1, 2, 4))
    return [
        Goal("relay_3_brokers", txbox_relay(replicated), [bare(replicated, 100_000)]),
        Goal("consume_3_brokers", txbox_consumer(replace(load, replicas=3)),
             [txbox_consumer(load, name="one broker")]),
        *(Goal(f"consume_{each.variants[0]['instances']}_instances", each, [one])
          for each in several),
    ]


def with_features() -> list[Goal]:
    relayed, consumed = Load(500_000), Load(50_000)
    plain_relay = replace(txbox_relay(relayed), name="plain")
    plain_consumer = txbox_consumer(consumed, name="plain")
    traced = replace(relayed, traceparents=True)
    return [
        Goal("relay_headers", txbox_relay(traced), [plain_relay]),
        Goal("relay_spans", txbox_relay(replace(traced, spans=True)), [plain_relay]),
        Goal("consume_spans", txbox_consumer(replace(consumed, spans=True)), [plain_consumer]),
        Goal("consume_sharing_reads", txbox_consumer(consumed, "sharing_reads"), [plain_consumer]),
        Goal("consume_on_dead", txbox_consumer(Load(5000, keys=5000), "compensating")),
        Goal("features", Entrant("txbox", features, Load(1_000_000)), figure="ms"),
    ]


def whole() -> list[Goal]:
    loads = [Load(max(4 * rate, 100), broker, per_second=rate)
             for broker in ("kafka", "rabbitmq") for rate in (10, 1000, 10_000)]
    return [
        *(Goal(f"end_to_end_{load.broker}_{load.per_second}",
               Entrant("txbox", consumer_runs.end_to_end, load), figure="p99_ms")
          for load in loads),
        Goal("idle", Entrant("txbox", consumer_runs.idle, Load(1)), figure="cpu_percent"),
        Goal("commands", Entrant("txbox", commands, Load(1_000_000)), figure="seconds"),
    ]


WIDE = [*relaying(), *consuming(), *scaling_out(), *with_features(), *whole()]
