"""How long each command takes on a large database."""

import time

from .relays import Relay
from .rig import TXBOX, Database, Figures, Load, Rig, Settings, run, texts_in

COMMANDS = (
    "status",
    "doctor",
    "route list",
    "trace no-such-id",
    "dlq summary",
    "dlq keys",
    "dlq list --limit 50",
    "dlq show --number 1",
    "dlq summary --error customer",
    "dlq replay --consumer billing --trial 10 --yes",
    "dlq cancel 1",
)


def commands(rig: Rig, load: Load, settings: Settings) -> Figures:
    """So many dead letters, and as many messages in the outbox."""
    def make(db: Database) -> None:
        Relay().create(db, 1)
        db.sql(f"CALL fill({load.count}, {load.keys}, {load.size})")
        db.load("dead_letters", letters=load.count)

    figures, recipe = {}, ("dead letters", texts_in("schema"), load.count)
    with rig.copy(rig.prepared(recipe, make), load) as db:
        for command in COMMANDS:
            start = time.monotonic()
            run(TXBOX, *command.split(), env={"TXBOX_DATABASE_URL": db.url}, allow=(1, 5))
            figures[command] = time.monotonic() - start
    return figures | {"seconds": sum(figures.values())}
