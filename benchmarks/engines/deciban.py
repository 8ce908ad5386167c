"""deciban, through its public API."""

from pathlib import Path

from benchmarks.engines.common import STOPWORDS, Task, search_each


class Deciban:
    name = "deciban"

    @staticmethod
    def build(corpus: Path, directory: Path, language: str = "english") -> None:
        from deciban import Index

        Index.create(directory, language=language, stopwords=STOPWORDS, fields=["text"]).add(corpus)

    def __init__(self, directory: Path, model="bm25") -> None:
        from deciban import Index

        self.index, self.model = Index.open(directory), model

    def search(self, query, k):
        return self.index.search(query, k, model=self.model).ids

    def search_many(self, queries, k, threads=1):
        return [hits.ids for hits in self.index.search_many(queries, k, model=self.model, threads=threads)]

    @staticmethod
    def adapt_task(task: Task) -> Task:
        return task

    def get_runners(self, task: Task):
        from deciban import parse

        index, k, model = self.index, task.k, task.model
        filters = [{"bucket": low if low == high else {">=": low, "<=": high}} for low, high in task.bucket_ranges] or [
            None
        ]

        def read(hits):
            if task.snippets:
                return [hit.snippet.html() for hit in hits]
            return hits.ids if model else (hits.ids, hits.probabilities)

        def search(query, where):
            return read(index.search(query, k, model=model, where=where))

        def search_all(queries):
            if task.syntax != "plain":
                queries = [parse(query, task.syntax) for query in queries]
            if not task.batch:
                return search_each(search, queries, filters)
            return list(map(read, index.search_many(queries, k, model=model, where=filters[0], threads=task.threads)))

        return [search_all]
