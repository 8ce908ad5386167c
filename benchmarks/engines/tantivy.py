"""tantivy, which keeps positions and text as deciban does."""

import json
import re
from pathlib import Path

from benchmarks.corpus import read_corpus
from benchmarks.engines.common import STOPWORDS, Task, search_each

_NOT_WORDS = re.compile(r"[\W_]+")


class Tantivy:
    """Ids come from a fast field of row numbers, which is much quicker than reading its document store."""

    name = "tantivy"

    @classmethod
    def build(cls, corpus: Path, directory: Path, language: str = "english", *, to_search: bool = False) -> None:
        """Two threads index fastest. One makes a single segment, which searches fastest."""
        import tantivy

        schema = tantivy.SchemaBuilder()
        for field in ("_id", "source"):
            schema.add_text_field(field, stored=True, tokenizer_name="raw", index_option="basic")
        schema.add_text_field("text", stored=True, tokenizer_name="words")
        if to_search:
            schema.add_unsigned_field("row", fast=True)
            schema.add_unsigned_field("bucket", indexed=True, fast=True)
        directory.mkdir()
        index = tantivy.Index(schema.build(), str(directory))
        index.register_tokenizer("words", cls.create_analyzer(language))
        writer = index.writer(4_000_000_000 if to_search else 500_000_000, 1 if to_search else 2)
        with corpus.open(encoding="utf-8") as lines:
            for row, line in enumerate(lines):
                writer.add_json(f'{{"row": {row}, {line[1:]}' if to_search else line)
        writer.commit()
        writer.wait_merging_threads()
        if to_search:
            ids = [record["_id"] for record in read_corpus(corpus)]
            (directory / "ids.json").write_text(json.dumps([language, ids]))

    @staticmethod
    def create_analyzer(language: str):
        from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

        builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.lowercase())
        return builder.filter(Filter.custom_stopword(STOPWORDS)).filter(Filter.stemmer(language)).build()

    def __init__(self, directory: Path) -> None:
        import tantivy

        language, self.ids = json.loads((directory / "ids.json").read_text())
        self.index, self._tantivy = tantivy.Index.open(str(directory)), tantivy
        self.index.register_tokenizer("words", self.create_analyzer(language))
        self.searcher, self.schema = self.index.searcher(), self.index.schema

    @staticmethod
    def adapt_task(task: Task) -> Task | None:
        """It has no call for a batch."""
        return None if task.syntax == "indri" or task.threads > 1 else task.to_peer_task()._replace(batch=False)

    def get_runners(self, task: Task):
        """A filter may go through its inverted index or its fast field."""
        join, must = self._tantivy.Query.boolean_query, self._tantivy.Occur.Must
        parse = self._parse_plain if task.syntax == "plain" else self._parse_with_operators
        finish = self._search_snippets if task.snippets else self._search_ids

        def search(query, condition):
            parsed = parse(query)
            return finish(parsed if condition is None else join([(must, parsed), (must, condition)]), task.k)

        choices = [
            [self._make_filter(*bucket_ranges, inverted) for bucket_ranges in task.bucket_ranges]
            for inverted in (False, True)
        ]
        return [
            lambda queries, filters=filters: search_each(search, queries, filters)
            for filters in (choices if task.bucket_ranges else [[None]])
        ]

    def _parse_plain(self, query):
        try:
            return self.index.parse_query(_NOT_WORDS.sub(" ", query).lower(), ["text"])
        except ValueError:  # It refuses a query of stop words alone.
            return self._tantivy.Query.empty_query()

    def _parse_with_operators(self, query):
        return self.index.parse_query_lenient(query, ["text"])[0]

    def _make_filter(self, low, high, inverted):
        query, unsigned = self._tantivy.Query, self._tantivy.FieldType.Unsigned
        if inverted and low == high:
            return query.const_score_query(query.term_query(self.schema, "bucket", low), 0)
        within = query.range_query(self.schema, "bucket", unsigned, low, high, use_inverted_index=inverted)
        return query.const_score_query(within, 0)

    def _search_ids(self, parsed, k):
        addresses = [address for _, address in self.searcher.search(parsed, k, count=False).hits]
        return [self.ids[row] for row in self.searcher.fast_field_values("row", addresses)]

    def _search_snippets(self, parsed, k):
        generator = self._tantivy.SnippetGenerator.create(self.searcher, parsed, self.schema, "text")
        generator.set_max_num_chars(240)
        hits = self.searcher.search(parsed, k, count=False).hits
        return [generator.snippet_from_doc(self.searcher.doc(address)).to_html() for _, address in hits]
