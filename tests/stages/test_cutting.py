import random

from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from knowledge_pipeline.model.canonical import span_text
from knowledge_pipeline.stages.chunk.cutting import cut
from knowledge_pipeline.stages.parse.worker import parse_bytes
from tests.stages.documents import saved

WORDS = st.sampled_from(
    ["valve", "장비는", "E204", "0.10", "max_result_window", "x" * 300, "점검ㆍ교체", "끝.", "🙂🙂"]
)
SENTENCES = st.lists(WORDS, min_size=1, max_size=80).map(" ".join)
BLOCKS = st.one_of(
    SENTENCES,
    SENTENCES.map("## {}".format),
    SENTENCES.map("- {}".format),
    st.lists(SENTENCES, min_size=1, max_size=4).map(lambda lines: "```\n" + "\n".join(lines) + "\n```"),
    st.lists(SENTENCES, min_size=1, max_size=4).map(lambda rows: "a | b\n-|-\n" + "\n".join(f"x | {r}" for r in rows)),
)


def passages(encoder, markdown, limit=64):
    elements = parse_bytes(markdown.encode(), "markdown").elements
    return elements, cut(elements, "", encoder, limit)


@given(st.lists(BLOCKS, max_size=6), st.sampled_from([32, 64, 200]))
def test_every_input_fits_and_no_text_is_lost(encoder, blocks, limit):
    elements, found = passages(encoder, "\n\n".join(blocks), limit)
    assert encoder.input_tokens([p.prefix + p.text for p in found]) == [p.tokens for p in found]
    assert all(passage.tokens <= limit for passage in found)
    assert len({passage.spans for passage in found}) == len(found)
    covered = {(s.element, at) for passage in found for s in passage.spans for at in range(s.start, s.end)}
    headings = {heading for passage in found for heading in passage.heading_path}
    for element in elements:
        kept = all((element.id, at) in covered or char.isspace() for at, char in enumerate(element.text))
        assert kept or (element.kind == "heading" and element.text in headings)
    assert all(span_text({e.id: e for e in elements}, passage.spans) == passage.text for passage in found)


@given(st.integers(0, 10_000), st.integers(1, 110))
def test_a_paragraph_at_the_top_makes_at_most_two_new_chunks(encoder, seed, words):
    pick = random.Random(seed)

    def paragraph(length):
        return " ".join(pick.choices(["valve", "pump", "filter", "seal", "panel", "shift"], k=length))

    body = "\n\n".join(paragraph(pick.randint(5, 90)) for _ in range(25))
    before, after = (passages(encoder, text, 128)[1] for text in (body, f"new {paragraph(words)}\n\n{body}"))
    assert len({p.spans for p in after} - {p.spans for p in before}) <= 2


def test_chunks_carry_their_headings_and_lines(encoder):
    _, found = passages(encoder, "Intro\n\n# A\n\n## B\n\none\n\ntwo\n\n## Empty\n\n# C\n\nthree\n")
    assert [(p.heading_path, p.text, p.places[0].lines) for p in found] == [
        ((), "Intro", (1, 1)),
        (("A", "B"), "one\n\ntwo", (7, 9)),
        (("A", "Empty"), "Empty", (11, 11)),
        (("C",), "three", (15, 15)),
    ]


def test_a_split_table_repeats_its_header_and_cites_its_own_rows(encoder):
    lines = ["| Code | Meaning |", "|---|---|", *(f"| E{n} | alarm number {n} |" for n in range(40))]
    _, found = passages(encoder, "\n".join(lines))
    assert len(found) > 3
    assert all(passage.text.startswith("Code | Meaning") for passage in found)
    first, last = found[2].places[0].lines
    assert [line.strip("| ") for line in lines[first - 1 : last]] == found[2].text.split("\n")[1:]


def test_a_long_cell_under_a_long_heading_fits_and_loses_nothing(encoder):
    heading, cell = " ".join(["Procedure for the etcher"] * 40), [f"step{n}" for n in range(400)]
    _, found = passages(encoder, f"# {heading}\n\n| Code | Action |\n|-|-|\n| E204 | {' '.join(cell)} |")
    assert max(encoder.input_tokens([passage.prefix + passage.text for passage in found])) <= 64
    assert all(p.heading_path == (heading,) and p.text.startswith("Code | Action") for p in found)
    assert [word for passage in found for word in passage.text.split() if word.startswith("step")] == cell


def test_a_header_too_wide_to_repeat_whole_repeats_its_beginning(encoder):
    rows = [",".join(f"{name}{n}" for n in range(40)) for name in ("head", "a", "b")]
    found = cut(parse_bytes("\n".join(rows).encode(), "csv").elements, "", encoder, 64)
    assert all(passage.text.startswith("head0 | head1") for passage in found if "b1" in passage.text)
    assert {word for passage in found for word in passage.text.split()} == {"|", *",".join(rows).split(",")}


def test_a_split_sheet_cites_the_range_of_its_own_rows(encoder):
    book = Workbook()
    for row in [("part", "row"), *(("seal", number) for number in range(2, 120))]:
        book.active.append(row)
    found = cut(parse_bytes(saved(book), "xlsx").elements, "", encoder, 64)
    assert len(found) > 3
    for passage in found[1:]:
        header, first, *_, last = (line.split(" | ")[1] for line in passage.text.split("\n"))
        assert (header, *map(str, passage.places)) == ("row", f"sheet Sheet A{first}:B{last}")
