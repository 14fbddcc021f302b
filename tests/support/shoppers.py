"""Simulated shoppers. docs/benchmarks.md states their assumptions."""

import csv
import random
from collections import defaultdict

import numpy as np

from esstack.data.clicks import REWARDS, UNKNOWN, ClickLogBuilder
from esstack.server.experiments import swap_first

PAGE = 10
START = 1_750_000_000
STRAY_CLICKS, BEST_CLICKS = 0.05, 0.6
CART_RATE, PURCHASE_RATE = 0.3, 0.4


def propensity(power=1.0, fold=1.0):
    """`fold` is the share of shoppers who scroll past the fourth hit."""
    return np.arange(1.0, PAGE + 1) ** -power * np.where(np.arange(PAGE) < 4, 1, fold)


def searches(orders, gains, count, seed, *, power=1.0, fold=1.0, swap_rate=0.0, cascade=0.0):
    """Yields the query, the page, the swapped position or None, and each product's clicked, carted and bought.

    `orders` holds one ranker or more, each by query; they serve in turn. `gains` run from 0 to 1. `cascade` is the
    chance of leaving after a click, which breaks the assumption that the corrections make.
    """
    draw, chance = random.Random(seed), np.random.default_rng(seed)
    queries = sorted(query for query in orders[0] if all(order[query] for order in orders))
    draw.shuffle(queries)
    curve = propensity(power, fold)
    asked = draw.choices(queries, [1 / (rank + 10) for rank in range(len(queries))], k=count)
    for number, query in enumerate(asked):
        page, swapped = list(orders[number % len(orders)][query][:PAGE]), None
        if draw.random() < swap_rate:
            page, swapped = swap_first(page, draw)
        gain = np.array([gains[query].get(id, 0.0) for id in page])
        clicked, carted, bought, leaves = chance.random((4, len(page)))
        clicked = clicked < curve[: len(page)] * (STRAY_CLICKS + (BEST_CLICKS - STRAY_CLICKS) * gain**2)
        left = clicked & (leaves < cascade)
        clicked &= left.cumsum() - left == 0
        carted = clicked & (carted < CART_RATE * gain)
        yield query, page, swapped, np.array([clicked, carted, carted & (bought < PURCHASE_RATE)], int).T


def as_clicks(simulated):
    """As the readers give it. One ranker's log only, if it has swaps."""
    gatherer, simulated, queries = ClickLogBuilder(), list(simulated), {}
    has_swaps = any(swapped for _, _, swapped, _ in simulated)
    for number, (text, page, swapped, actions) in enumerate(simulated):
        query = queries[text] if text in queries else queries.setdefault(text, gatherer.query(text))
        worths, origin = (actions @ list(REWARDS.values())).tolist(), {1: swapped or 1, swapped: 1}
        for position, (id, reward) in enumerate(zip(page, worths, strict=True), 1):
            stratum = origin.get(position, position) * 100 + len(page) if has_swaps else UNKNOWN
            gatherer.add(query, id, position, "", stratum, 1, reward > 0, reward, START + number)
    return gatherer.finish("simulated")


def write_rows(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return path


def write_table(path, simulated):
    rows = (
        [START + number, query, id, position, *done]
        for number, (query, page, _, actions) in enumerate(simulated)
        for position, (id, done) in enumerate(zip(page, actions.tolist(), strict=True), 1)
    )
    return write_rows(path, "timestamp query product_id position clicked add_to_cart purchased", rows)


def write_visits(path, interests, count, seed, *, stray=0.2):
    """`interests` is a list of lists of (product, query). A visit keeps to one, but a share of its clicks stray."""
    draw, rows = random.Random(seed), []
    for visit in range(count):
        own = draw.choice(interests)
        for step in range(draw.randint(2, 6)):
            id, query = draw.choice(draw.choice(interests) if draw.random() < stray else own)
            rows.append([f"v{visit}", START + 600 * visit + step, query, id])
    return write_rows(path, "session_id timestamp query product_id", rows)


def interests_in(products, judgments):
    """One for each judged query: its best products. Each is sought by one of its title's words, the most common."""
    counts = defaultdict(int)
    words = {p.id: [w for w in p.title.lower().split() if w.isalpha() and len(w) > 3] for p in products}
    for word in (word for own in words.values() for word in set(own)):
        counts[word] += 1
    interests = []
    for query in judgments.queries:
        best = [
            id for id, grade in query.grades.items() if grade == max(query.grades.values()) and words.get(id)
        ]
        asked = set(query.text.lower().split())
        sought = [
            (id, max(asked.intersection(words[id]) or words[id], key=lambda w: (counts[w], w))) for id in best
        ]
        if len(sought) >= 5:
            interests.append(sought)
    return interests
