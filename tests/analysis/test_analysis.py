import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deciban import Index, analyze
from deciban.analysis.analyzer import STOP_PREFIX, Analyzer
from deciban.analysis.languages import resolve_language


def is_match(query, text, language):
    index = Index.create(language=language)
    index.add([text])
    return len(index.search(query)) == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Boundary-layer and/or", "boundary:0 layer:1 and:2 or:3"),
        ("COVID-19, os.path", "covid:0 19:1 covid-19:1 os:2 path:3 os.path:3"),
        ("C++/CLI a+b", "c++:0 cli:1 c++/cli:1 a:2 b:3 a+b:3"),
        ("1,000.5 3,14 v1.2.3.", "1000.5:0 3,14:1 v1.2.3:2"),
        ("wait...what --flag", "wait:0 what:1 flag:2"),
        ("看熊猫", "看:0 熊:1 看熊:1 猫:2 熊猫:2"),
        ("hy\u00adphen ﬁn Ｗｉｄｅ CO₂ Windows™ note¹", "hyphen:0 fin:1 wide:2 co2:3 windows:4 note:5 1:6"),
        ("l’avion O'Brien ١٢٣", "avion:0 o'brien:1 123:2"),
        ("हिन्दी भाषा", "हिन्दी:0 भाषा:1"),
    ],
)
def test_terms_and_positions(text, expected):
    assert " ".join(f"{token.term}:{token.position}" for token in analyze(text, language=None)) == expected


@pytest.mark.parametrize(
    ("language", "text", "queries"),
    [
        ("en", "running cafés", ["runs", "cafe"]),
        ("es", "los niños de la información", ["niño", "nino", "informacion", "informaciones"]),
        ("pt-BR", "informações", ["informação", "informacoes"]),
        ("fr", "l'été du maïs, cœur", ["ete", "mais", "coeur"]),
        ("German", "Brücken Straße", ["Brücke", "Brucke", "Bruecke", "STRASSE"]),
        ("tr", "İSTANBUL'da kitapları ılık", ["istanbul", "kitap", "kitaplari", "ILIK"]),
        ("ru", "ёлки большо́го", ["елка", "большой"]),
        ("el", "ΟΔΌΣ", ["οδος", "οδού"]),
        ("ar", "الكِتَاب أحمد", ["الكتاب", "احمد"]),
        ("vi", "Đà Nẵng", ["da", "nang"]),
        (None, "Łódź Øresund שָׁלוֹם", ["lodz", "oresund", "שלום"]),
    ],
)
def test_inflected_and_unaccented_forms_match(language, text, queries):
    assert [query for query in queries if not is_match(query, text, language)] == []


def test_marks_that_form_distinct_letters_are_kept():
    for word, without_mark in [("мой", "мои"), ("がき", "かき")]:
        assert is_match(word, word, None)
        assert not is_match(without_mark, word, None)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("vitamin A", ["vitamin", f"{STOP_PREFIX}a"]),
        ("A vitamin", ["vitamin"]),
        ("VITAMIN A", ["vitamin"]),
        ("the WHO AND I", [f"{STOP_PREFIX}who"]),
        ("cans", ["can"]),
        ("can", [f"{STOP_PREFIX}can", "can"]),
    ],
)
def test_uppercase_stop_words_are_kept_in_queries(query, expected):
    assert Analyzer("english", ["a", "the", "who", "and", "i", "can"]).analyze_query(query) == expected


def test_every_snowball_language_is_supported():
    import Stemmer

    languages = {name for name in Stemmer.algorithms() if "porter" not in name}
    assert {resolve_language(name) for name in languages} == languages


EDGE_CASE_TEXTS = st.text(st.sampled_from("aAé1.,'-_+#$ \0\u0301\u200d熊猫ก🙂ßİ\ud83d") | st.characters(), max_size=30)


@given(EDGE_CASE_TEXTS)
def test_every_token_of_a_document_matches_it(text):
    index = Index.create(language="spanish")
    index.add([text, "other"])
    tokens = index.analyze(text)
    assert tokens or not any(character.isascii() and character.isalnum() for character in text)
    for token in tokens:
        assert text[token.start : token.end] == token.text
        assert "0" in index.search(token.text).ids


@given(st.text(st.characters(categories=["Ll", "Lu", "Nd", "Zs"], max_codepoint=0x4FF) | st.sampled_from("한글がぱ")))
def test_composed_and_decomposed_text_have_the_same_terms(text):
    composed, decomposed = (
        [token.term for token in analyze(unicodedata.normalize(form, text))] for form in ("NFC", "NFD")
    )
    assert composed == decomposed
