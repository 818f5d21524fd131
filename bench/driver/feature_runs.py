"""How long each feature takes through SQL, the command line and the dashboard's API."""

import re
import time
from collections.abc import Callable
from functools import partial
from urllib.request import ProxyHandler, Request, build_opener

from .consumer_runs import apply_all, consumer, stop
from .relay_runs import pgbench
from .relays import Relay
from .rig import TXBOX, Database, Figures, Load, Rig, Settings, ask, run, running, wait_until
from .topic import Topic

CALLS = {
    "trace": "SELECT * FROM txbox.trace('timeout-' || :n)",
    "publish": "SELECT txbox.publish('bench', :n::text, 'text')",
    "publish json": "SELECT txbox.publish('bench', :n::bigint, jsonb_build_object('n', :n::bigint),"
                    " headers => '{\"tenant\": \"acme\"}', expires_at => now() + interval '1 h')",
    "cancel": "SELECT txbox.cancel('timeout-' || :n)",
    "receive": "SELECT txbox.receive('mailer', 'bench', gen_random_uuid(), 'text')",
    "consumed": "SELECT state FROM txbox.consumed WHERE consumer = 'CONSUMER'"
                " AND claim_id = txbox.claim_id(md5(:n)::uuid::text::bytea)",
}
PAGES = ("status", "gaps", "trace?key=7", "summary", "audit")
COMMANDS = (
    "status --check",
    "gap list",
    "trace --key 7",
    "erase --key 7 --dry-run",
    "erase --key 7 --force --yes",
    "consumer add audit --topics bench",
    "consumer rename CONSUMER renamed",
    "consumer reset renamed --to 1h --yes",
    "consumer reset renamed --to start --reapply --yes",
)


def milliseconds(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return (time.monotonic() - start) * 1000


def carry_backlog(rig: Rig, db: Database, topic: Topic, delayed: int) -> None:
    db.load("consumer", keys=topic.load.keys)
    db.sql("SELECT count(txbox.publish('bench', 'order-' || n, 'late', id => 'timeout-' || n,"
           f" deliver_at => now() + interval '1 day')) FROM generate_series(1, {delayed}) n")
    with Relay().started(rig, db, topic.load, {}):
        wait_until("the relay", lambda: db.sql("SELECT backlog = 0 FROM txbox.routes"))
    with consumer(rig, db, topic, {"handler": "update_batch"}) as process:
        apply_all(db, topic.load, process)
        stop(process)
    wait_until("the summary", lambda: not db.sql("SELECT txbox.summarize_outbox('1 s')"))
    db.sql("VACUUM ANALYZE")


def time_pages(settings: Settings) -> Figures:
    with running(TXBOX, "ui", "--ui-listen", "127.0.0.1:0", env=settings) as process:
        address, token = re.findall(r"(http://[^/]+)/.*=(\w+)", ask(process))[0]
        headers, direct = {"Authorization": f"Bearer {token}"}, build_opener(ProxyHandler({}))
        return {f"api/{page}": milliseconds(partial(
            direct.open, Request(f"{address}/api/{page}", headers=headers))) for page in PAGES}


def features(rig: Rig, load: Load, settings: Settings) -> Figures:
    """In milliseconds, after so many messages were sent and applied, with a tenth more delayed."""
    topic, delayed = Topic(rig, load), load.count // 10
    with Relay().backlog(rig, load, {}) as db, topic.empty():
        carry_backlog(rig, db, topic, delayed)
        env = rig.txbox_settings(db, load)
        figures = time_pages(env)
        for name, call in CALLS.items():
            script = f"\\set n random(1, {delayed})\n{call.replace('CONSUMER', db.name)}"
            figures[f"{name}()"] = 1000 / pgbench(db, script, "--time=1")
        for command in COMMANDS:
            words = command.replace("CONSUMER", db.name).split()
            figures[command] = milliseconds(partial(run, TXBOX, *words, env=env, allow=(1,)))
    return figures | {"ms": sum(figures.values())}
