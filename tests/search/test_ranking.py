"""What comes first, on both engines, with the real model."""

import weakref
from copy import replace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowledge_pipeline.engines.base import Scored
from knowledge_pipeline.engines.terms import MAX_QUERY_TERMS, query_terms
from knowledge_pipeline.model.canonical import language_of
from knowledge_pipeline.model.metadata import Metadata
from knowledge_pipeline.model.rows import Batch, Filter, Terms
from knowledge_pipeline.search.answer import Answerer, Request
from knowledge_pipeline.search.fusion import Leg, fuse
from tests.engines.rows import DIMENSIONS, NOW, batch, meta, row

CODES = [
    ("E204", "E205", "E2041", "E240"),
    ("AB-01", "AB-02", "AB-010", "01-AB", "AB-01-2"),
    ("0.10 Torr", "10.0 Torr", "0.10 mTorr", "0.01 Torr", "10 Torr"),
    ("max_result_window", "max_inner_result_window", "max_rescore_window", "result_window_max"),
]


class Corpus(NamedTuple):
    """Rows put straight into an engine, which is much quicker than a sync."""

    index: object
    answerer: Answerer
    encoder: object

    def search(self, query, k=10, mode="hybrid", filter=Filter(), neighbours=0):  # noqa: B008
        request = Request.checked(query, k, mode, neighbours, None)
        return self.answerer.answer(self.index, lambda: self.encoder, request, filter)

    def documents(self, query, *arguments, **options):
        return [hit.document_id for hit in self.search(query, *arguments, **options)]


def build(project, encoder, rows):
    run = project.run()
    run.store.create()
    engine, texts = run.engine("main"), list({row.text for row in rows})
    vectors, described = encoder.encode_documents(texts), meta(engine, "g000001")
    described = replace(described, contracts=replace(described.contracts, model=encoder.card))
    engine.build(described, [Batch(rows, vectors[[texts.index(row.text) for row in rows]])])
    return Corpus(engine.open("g000001"), Answerer(run.settings, "main"), encoder)


def page(document, text, ordinal=0, **values):
    defaults = {"representation_id": document, "language": language_of(text), "path": f"{document}.md"}
    return row(document, text, ordinal, **{**defaults, **values})


@pytest.mark.parametrize("sentence", ["If the panel shows {}, stop the pump.", "패널에 {}이 보이면 펌프를 멈춥니다."])
def test_a_code_is_told_apart_from_its_neighbours(project, encoder, sentence):
    codes = [code for group in CODES for code in group]
    corpus = build(project, encoder, [page(code, sentence.format(code), path="page.md") for code in codes])
    for wording in ("{}", "what should I do about {}?", "{}는 어떻게 조치하나요"):
        for mode in ("keyword", "hybrid"):
            assert [corpus.documents(wording.format(code), 1, mode)[0] for code in codes] == codes, (wording, mode)


def test_a_code_beats_a_neighbour_that_shares_the_other_words(project, encoder):
    rows = [page("right", "E204: close the isolation valve."), page("wrong", "To recover from alarm E205, reset it.")]
    corpus = build(project, encoder, [*rows, page("other", "Receipts are repaid within thirty days.")])
    assert corpus.documents("how do I recover from alarm E204")[0] == "right"


def test_other_spellings_are_found_and_absent_words_are_not(either_engine, encoder):
    texts = {
        "part": "Fit the AB-01-compatible seal.",
        "setting": "Raise index.max_result_window to 10,000.",
        "team": "Ask the IT desk at the café.",
        "water": "물을 채우고 E204를 확인합니다.",
    }
    corpus = build(either_engine, encoder, [page(name, text, path="p.md") for name, text in texts.items()])
    wanted = {"ab01": "part", "ＡＢ－０１": "part", "10000": "setting", "IT": "team", "cafe": "team", "물": "water"}
    assert {query: corpus.documents(query, mode="keyword") for query in wanted} == {q: [d] for q, d in wanted.items()}
    for query in ("E999를", "what is the zirconium", "?!"):
        assert corpus.documents(query, mode="keyword") == []
    longest = " ".join(f"{chr(0xAC00 + n)}{chr(0xAC01 + n)} x{n}" for n in range(1100))
    assert corpus.documents(f"seal {longest}", mode="keyword") == ["part"]


def test_both_engines_give_the_same_scores(tmp_path, on_opensearch, encoder):
    rows = [page(f"d{n}", "Close the valve. " * n + f"밸브를 닫고 E20{n}을 확인합니다.") for n in range(1, 6)]
    embedded = build(type(on_opensearch)(tmp_path / "embedded"), encoder, rows)
    remote = build(on_opensearch, encoder, rows)
    for mode in ("keyword", "vector", "hybrid"):
        here, there = (
            {h.chunk_id: h.score for h in c.search("close valve 밸브 E203", mode=mode)} for c in (embedded, remote)
        )
        assert len(here) == 5
        assert there == pytest.approx(here, abs=1e-3)


def test_stray_words_do_not_outvote_the_meaning_across_languages(project, encoder):
    rows = [
        page("leave", "연차 휴가는 사흘 전까지 팀장에게 신청합니다."),
        page("code", "서버는 request 객체의 days 값을 로그에 남깁니다."),
        page("metal", "The band for senior engineers is called zirconium."),
        page("shipping", "Parts arrive in five days."),
    ]
    corpus = build(project, encoder, rows)
    assert corpus.documents("how many days ahead must I request annual leave")[0] == "leave"
    assert corpus.documents("zirconium")[0] == "metal"


def test_in_a_mixed_collection_a_foreign_passage_keeps_its_place_unless_another_quotes_the_query():
    def order(query, native):
        rows = [page("ko", "배열의 첫 요소를 반환해요."), page("en", native), page("far", "Parts arrive.")]
        vector = Leg(list(map(Scored, rows, [0.9, 0.85, 0.7], strict=True)), whole=False)
        return [hit.row.document_id for hit in fuse([query], Leg([Scored(rows[1], 9)], whole=True), vector)]

    query = "returns the first element of an array"
    assert order(query, "Returns an array without its first element.") == ["ko", "en", "far"]
    assert order(query, "It returns the first element of an array.") == ["en", "ko", "far"]


def test_a_code_lifts_a_passage_over_a_foreign_one_and_a_number_with_a_korean_unit_does_not():
    def first(code):
        rows = [page("en", "Splits an array."), page("ko", f"{code} 배열을 묶어요."), page("far", "부품이 와요.")]
        vector = Leg(list(map(Scored, rows, [0.9, 0.85, 0.7], strict=True)), whole=False)
        query = f"배열을 나눠서 새 {code} 배열을 반환해요"
        return fuse([query], Leg([Scored(rows[1], 9)], whole=True), vector)[0].row.document_id

    assert (first("E204"), first("2차원")) == ("ko", "en")


def test_words_in_one_sentence_count_for_more_than_the_same_words_apart():
    rows = [page("a", "Pumps are noisy. Valves leak. Call us."), page("b", "Noisy valves. Pumps leak. Call us.")]
    legs = [Leg([Scored(row, score) for row in rows], whole=True) for score in (2, 0.8)]
    assert [hit.row.document_id for hit in fuse(["why does the pump leak"], *legs)] == ["b", "a"]


def test_one_document_does_not_crowd_out_the_others_and_k_is_filled(either_engine, encoder):
    rows = [page("manual", "Close the valve.", n) for n in range(300)]
    rows += [page(f"note{n}", f"Among the many chores of shift {n}, someone looks at a valve.") for n in range(2)]
    corpus = build(either_engine, encoder, rows)
    for mode in ("keyword", "vector", "hybrid"):
        assert sorted(corpus.documents("close the valve", 5, mode)) == ["manual"] * 3 + ["note0", "note1"]
        assert corpus.documents("close the valve", 20, mode).count("manual") == 18


def test_copies_fold_after_the_filter_into_the_authoritative_one(either_engine, encoder):
    either_engine.configure(more='[sources.wiki]\ncollection = "main"\nuri = "docs"\nallow = ["x"]\nauthority = 5')

    def copy(name, **values):
        texts = ("Close the valve.", "Then log the valve, the shift, the time and the pressure.")
        return [page(name, text, n, text_digest="same", **values) for n, text in enumerate(texts)]

    rows = [row for n in range(120) for row in copy(f"copy{n:03}")]
    rows += copy("official-and-long-named", source="wiki", allow=("group:hr",))
    corpus = build(either_engine, encoder, [*rows, page("note", "Someone on the night shift looks at a valve.")])
    for mode in ("keyword", "hybrid"):
        hits = corpus.search("close the valve", 3, mode)
        assert sorted(hit.document_id for hit in hits) == ["note", *["official-and-long-named"] * 2]
        assert [copy.path for copy in hits[0].copies] == [f"copy{n:03}.md" for n in range(120)]
        public = corpus.search("close the valve", 3, mode, Filter(must=(Terms("allow", frozenset(["everyone"])),)))
        assert (len(public), len(public[0].copies)) == (3, 119)
        assert "official" not in repr(public)


def test_one_text_with_two_validities_is_two_hits(project, encoder):
    rows = [page("a", "Close the valve.", text_digest="same")]
    rows += [page("b", "Close the valve.", text_digest="same", metadata=Metadata(valid_from=NOW))]
    hits = build(project, encoder, rows).search("valve")
    assert sorted((hit.document_id, hit.copies) for hit in hits) == [("a", []), ("b", [])]


def test_neighbours_stand_in_reading_order_and_pass_the_filter(either_engine, encoder):
    rows = [page("a", text, n) for n, text in enumerate(["one", "two", "three", "four", "five", "six"])]
    corpus = build(either_engine, encoder, [*rows, page("b", "other", 0), page("b", "another", 1)])
    hidden = Filter(must_not=(Terms("chunk_id", frozenset(["a-2"])),))
    (hit,) = corpus.search("two", mode="keyword", filter=hidden, neighbours=3)
    assert ([n.text for n in hit.before], [n.text for n in hit.after]) == (["one"], ["four", "five"])


@given(st.text() | st.text('aAE01._-/:, "*는를장ㆍİﬁ\n', max_size=40))
def test_any_text_gives_terms_that_an_engine_takes_whole(text):
    terms = query_terms(text)
    assert len(terms) <= MAX_QUERY_TERMS
    assert all(term.split() == [term] and len(term) < 255 and weight > 0 for term, weight in terms.items())


def test_the_shortcuts_of_a_large_index_keep_the_exact_best_that_pass_the_filter(project):
    # The best matches of `seal` are all forbidden, and those of `valve` only in part.
    texts = ["valve " * (n % 7) + "seal " * (1 if n % 3 else 9) + "text " * (n % 50) for n in range(5000)]
    rows, vectors = batch([row(f"d{n}", text, allow=("1" if n % 3 else "0",)) for n, text in enumerate(texts)])
    vectors = vectors + 2 * np.eye(DIMENSIONS, dtype=np.float32)[0]  # close together, as a model's vectors are
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    engine = project.run().engine("main")
    engine.build(meta(engine, "g000001"), [Batch(rows[:4000], vectors[:4000]), Batch(rows[4000:], vectors[4000:])])
    index, filter = engine.open("g000001"), Filter(must=(Terms("allow", frozenset("1")),))
    for query in vectors[:20]:
        best = np.sort(vectors[np.arange(5000) % 3 > 0] @ query)[::-1][:10]
        assert [hit.score for hit in index.vector(query, filter, 10)] == pytest.approx(best, abs=1e-6)
    for query in ("valve", "seal", "valve seal text"):
        hits = index.keyword(query, filter, 30)
        assert {hit.row.allow for hit in hits} == {("1",)}
        assert [hit.score for hit in hits] == pytest.approx(
            [score for _, score in index.keywords.search(query, filter, 30)]
        )
    # A long filter, such as that of a search of the past, holds too, and only the last few are kept alive.
    asked = []
    for n in range(10):
        documents = frozenset(f"d{m}" for m in range(n, 6000, 10))
        hits = index.vector(vectors[0], Filter(must=(Terms("document_id", documents),)), 10)
        assert [hit.row.document_id[-1] for hit in hits] == [str(n)] * 10
        asked.append(weakref.ref(documents))
    assert asked[0]() is None
