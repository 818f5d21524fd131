"""Draws docs/performance.svg from the output of ./dev bench --json, on standard input."""

import json
import sys
from statistics import median

PANELS = {
    "Outbox to Kafka": ("relay_kafka_vs_peer", "relay_kafka_vs_copy", "relay_kafka_vs_limit"),
    "Outbox to RabbitMQ": ("relay_rabbitmq_vs_peer", "relay_rabbitmq_vs_limit"),
    "Kafka to a committed handler": ("consume_vs_peer", "consume_vs_textbook", "consume_vs_limit"),
    "Kafka to a committed batch handler": ("consume_batch_vs_limit",),
    "A handler that makes a 20 ms call": ("consume_calling_vs_peer",),
}
LIMITS = ("bare producer", "bare copy", "statements")
WIDTH, LEFT, BAR_MAX, ROW = 720, 190, 440, 24


def text(x: float, y: int, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 14}" {style}>{words}</text>'


def bar(y: int, name: str, rate: float, longest: float) -> list[str]:
    length = BAR_MAX * rate / longest
    colour = "#2563eb" if name == "txbox" else "#d1d5db" if name in LIMITS else "#6b7280"
    return [text(LEFT - 10, y, name + (" (a limit)" if name in LIMITS else ""),
                 'text-anchor="end"'),
            f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="18" fill="{colour}"/>',
            text(LEFT + length + 8, y, f"{float(f'{rate:.3g}'):,.0f}")]


def main() -> None:
    results = {result["goal"]: result for result in map(json.loads, sys.stdin)}
    shapes, y = [], 12
    for title, goals in PANELS.items():
        if not results.keys() >= set(goals):
            continue
        rates = {name: median(entrant["runs"])
                 for goal in goals for name, entrant in results[goal]["entrants"].items()}
        shapes.append(text(16, y, f"{title}, messages a second", 'font-weight="bold"'))
        for name in sorted(rates, key=rates.__getitem__, reverse=True):
            y += ROW
            shapes += bar(y, name, rates[name], max(rates.values()))
        y += ROW + 14
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}"'
          ' font-family="sans-serif" font-size="14" fill="#111827">',
          '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>", sep="\n")


main()
