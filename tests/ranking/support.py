"""A synthetic collection of 40 topics, each with six words that no other topic has."""

import random
from itertools import product

import deciban

_WORDS = ["".join(letters) for letters in product("bdfgklmnprtvz", "aiou", "bdgkpt", "o")]
TOPIC_WORDS = [_WORDS[start : start + 6] for start in range(0, 240, 6)]
BACKGROUND_WORDS = _WORDS[240:]


def generate_documents(count, seed=0):
    """Yield `count` documents. Document n has the topic n % 40 and the category n % 3."""
    rng = random.Random(seed)
    for number in range(count):
        words = rng.choices(TOPIC_WORDS[number % 40], k=rng.randint(4, 12)) + rng.choices(
            BACKGROUND_WORDS, k=rng.randint(5, 25)
        )
        rng.shuffle(words)
        yield {"id": str(number), "title": " ".join(words[:3]), "text": " ".join(words[3:]), "category": number % 3}


def build_index(records, **options):
    if isinstance(records, dict):
        records = [{"id": key, "text": text} for key, text in records.items()]
    return deciban.Index.build(None, list(records), **options)[0]


def make_query(topic):
    return f"{TOPIC_WORDS[topic][0]} {TOPIC_WORDS[topic][1]} {BACKGROUND_WORDS[topic]}"


def has_topic(topic, key):
    return int(key) % 40 == topic
