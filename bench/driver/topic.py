"""A Kafka topic or a RabbitMQ queue, through bench_tool."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

from .rig import TOOL, Load, Rig, Settings, ask, pairs, run, running, wait_until


class Topic:
    def __init__(self, rig: Rig, load: Load, name: str = "bench") -> None:
        self.load = load
        self.name = name
        self.arguments = asdict(load) | {"broker": rig.broker(load.broker, load.replicas),
                                         "topic": name}

    def command(self, name: str, more: Settings = {}) -> list[str]:
        return [TOOL, name, *pairs({**self.arguments, **more})]

    @contextmanager
    def watched(self) -> Iterator[Callable[[], int]]:
        """Gives a function that counts the messages in it."""
        with running(*self.command("depth")) as watcher:
            yield lambda: int(ask(watcher))

    @contextmanager
    def empty(self) -> Iterator[Callable[[], int]]:
        """Makes it anew, and watches it."""
        run(*self.command("delete"))
        run(*self.command("create"))
        with self.watched() as depth:
            wait_until("an empty topic", lambda: depth() == 0)
            yield depth
        run(*self.command("delete"))

    def fill(self, depth: Callable[[], int]) -> None:
        window = min(10_000, 2**25 // self.load.size)
        with running(*self.command("produce", {"linger": 5, "window": window})):
            wait_until("a full topic", lambda: depth() >= self.load.count)

    def verify(self) -> None:
        run(*self.command("verify", {"timed": False}))
