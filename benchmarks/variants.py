"""Other corpora made from the passages. Each function takes the records and gives new ones."""

import random
import string
import zlib
from itertools import islice

_PASSAGES_IN_A_LONG_DOCUMENT = 100
_CYRILLIC = "абцдефгхийклмнопщрстувшжыз"
TO_CYRILLIC = str.maketrans(string.ascii_letters, _CYRILLIC + _CYRILLIC.upper())


def add_buckets(records):
    """Give each record a random `bucket` from 0 to 99, to filter on."""
    bucket_ranges = random.Random(0)
    return (record | {"bucket": bucket_ranges.randrange(100)} for record in records)


def sample_thousand(records):
    records = list(records)
    return add_buckets(random.Random(0).sample(records, min(1000, len(records))))


def join_into_long_documents(records):
    """Join the records into documents of about 5,000 words."""
    groups = iter(lambda: list(islice(records, _PASSAGES_IN_A_LONG_DOCUMENT)), [])
    return add_buckets(group[0] | {"text": "\n\n".join(record["text"] for record in group)} for group in groups)


def convert_to_cyrillic(records):
    """Map letters to Cyrillic, which keeps the statistics of real text at two bytes a character."""
    return (record | {"text": record["text"].translate(TO_CYRILLIC)} for record in records)


def convert_to_ideographs(records):
    """Replace each word with one of 4,096 ideographs, and remove the spaces."""
    for record in records:
        yield record | {"text": "".join(chr(0x4E00 + zlib.crc32(w.encode()) % 4096) for w in record["text"].split())}
