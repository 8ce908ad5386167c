"""The engines behind one interface, with the same stop words and each one's fastest exact settings.

`build` makes a durable index from JSON Lines, and an instance is that index opened. `adapt_task` returns the closest
task that the engine supports, or None. `get_runners` returns a function, from query strings to results, for each way
to run it.
"""

from benchmarks.engines.bm25s import Bm25s
from benchmarks.engines.common import STOPWORDS, Task
from benchmarks.engines.deciban import Deciban
from benchmarks.engines.pisa import Pisa
from benchmarks.engines.tantivy import Tantivy

ENGINES = (Deciban, Bm25s, Tantivy, Pisa)

__all__ = ["ENGINES", "STOPWORDS", "Bm25s", "Deciban", "Pisa", "Tantivy", "Task"]
