import io
import json
import re

import pytest
from PIL import ExifTags, Image, ImageChops

from knowledge_pipeline.server.callers import Refused
from knowledge_pipeline.server.drawing import PageDrawer, draw_pdf, draw_scan
from tests.server.harness import MAIN, pdf, said


def opened(site, query, who="staff"):
    return site.get(f"{MAIN}/citations/{site.hits(query, who)[0]['citation']['id']}", who).raise_for_status().json()


def ink(png):
    """The left, top, right and bottom of all that is not white."""
    image = png if isinstance(png, Image.Image) else Image.open(io.BytesIO(png))
    return ImageChops.invert(image.convert("RGB")).getbbox()


@pytest.mark.parametrize("mode", ["hybrid", "keyword", "vector"])
def test_search_gives_what_python_gives(site, mode):
    expected = site.project.search("isolation valve", "group:staff", mode=mode, k=3)
    hits = site.hits("isolation valve", "staff", mode=mode, k=3)
    assert [(hit["citation"]["id"], hit["text"]) for hit in hits] == [(hit.citation.id, hit.text) for hit in expected]
    assert hits[0]["path"] == "manuals/alarms.md"


@pytest.mark.parametrize(
    ("asked", "paths"),
    [
        ({"tags": ["safety"]}, {"manuals/alarms.md"}),
        ({"paths": ["manuals"]}, {"manuals/alarms.md"}),
        ({"fields": {"line": [1, 2]}}, {"manuals/alarms.md"}),
        ({"languages": ["ko"]}, {"점검.txt"}),
        ({"modified_before": "2001-01-01"}, set()),
    ],
)
def test_filters_reach_the_search(site, asked, paths):
    assert site.paths("anything", "staff", mode="vector", **asked) == paths


def test_neighbours_come_on_request(site):
    (hit,) = site.hits("E204", "staff", neighbours=1)
    assert "coolant" in hit["after"][0]["text"]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b'{"query": "x", "principals": ["group:hr"]}', "principals"),
        (b'{"query": "x", "tenant": "rival"}', "tenant"),
        (b'{"query": " "}', "query"),
        (b'{"query": "x", "k": 101}', "100"),
        (b'{"query": "x", "k": 0}', "100"),
        (b'{"query": "x", "mode": "fuzzy"}', "mode"),
        (b'{"query": "x", "modified_after": "soon"}', "not a date"),
        (b'{"query": "\\ud800"}', "JSON"),
        (b'{"query": "\xff"}', "UTF-8"),
        (b"query=x", "JSON"),
        (b"", "JSON"),
    ],
)
def test_a_bad_request_is_told_what_is_wrong(site, body, named):
    status, problem = said(site.request("POST", f"{MAIN}/search", "staff", content=body))
    assert status == 400
    assert named in problem["detail"]


def test_a_body_past_the_limit_is_refused_whether_or_not_it_declares_its_length(site):
    def send(size, chunked):
        body = json.dumps({"query": "valve"}).encode().ljust(size)
        content = iter([body[:1000], body[1000:]]) if chunked else body
        return site.request("POST", f"{MAIN}/search", "staff", content=content).status_code

    assert [send(size, chunked) for size in (2000, 2001) for chunked in (False, True)] == [200, 200, 413, 413]


def test_headers_past_the_limit_are_refused(site):
    # 400 comes from the parser, if they arrive in several pieces.
    assert site.get("/health", headers={"X-Padding": "x" * 65_600}).status_code in (400, 431)
    assert site.get("/health", headers={"X-Padding": "x" * 60_000}).status_code == 200


def test_a_citation_opens_its_lines_without_the_text_that_was_not_indexed(site):
    found = opened(site, "gaskets")
    lines = {line["number"]: line["text"] for line in found["lines"]}
    assert lines[3].startswith("Order **gaskets** early.")
    assert lines[7] == "Keep two."
    assert not re.search("tungsten|osmium", json.dumps(found))
    assert (found["passage"]["standing"], found["pages"]) == ("current", [])


def test_lines_come_from_a_file_in_any_encoding(site):
    assert opened(site, "필터")["lines"][-1] == {"number": 3, "text": "배기 필터는 석 달마다 교체합니다."}


def test_a_pdf_citation_opens_its_page_and_its_boxes_cover_the_text(site):
    citation = site.hits("impeller", "staff")[0]["citation"]
    path = f"{MAIN}/citations/{citation['id']}"
    assert site.get(path, "staff").json()["pages"] == [place["page"] for place in citation["places"]]
    image = Image.open(io.BytesIO(site.get(f"{path}/pages/2", "staff").raise_for_status().content))
    left, top, right, bottom = citation["places"][-1]["boxes"][-1]
    assert top < 1 - 503 / 792 < bottom  # where the line was put
    assert ink(image.crop((left * image.width, top * image.height, right * image.width, bottom * image.height)))
    assert site.get(f"{path}/pages/3", "staff").status_code == 404
    assert site.get(f"{path}/pages/two", "staff").status_code == 400


def test_a_page_keeps_what_covers_text_and_loses_reviewers_notes():
    page, corner = ("Title", "Text"), "/Rect [500 20 600 60]"
    plain = ink(draw_pdf(pdf(page), 1))
    assert ink(draw_pdf(pdf(page, annotation=f"/Subtype /Text {corner} /Contents (note)"), 1)) == plain
    assert ink(draw_pdf(pdf(page, annotation=f"/Subtype /Square {corner} /IC [0 0 0]"), 1)) != plain


def test_a_scan_is_drawn_frame_by_frame_and_upright():
    tiff, jpeg, turned = io.BytesIO(), io.BytesIO(), Image.Exif()
    white, black = Image.new("1", (40, 20), 1), Image.new("1", (40, 20), 0)
    white.save(tiff, "TIFF", save_all=True, append_images=[black])
    assert [ink(draw_scan(tiff.getvalue(), number)) for number in (1, 2)] == [None, (0, 0, 40, 20)]
    turned[ExifTags.Base.Orientation] = 6
    black.save(jpeg, "JPEG", exif=turned)
    drawn = Image.open(io.BytesIO(draw_scan(jpeg.getvalue(), 1)))
    assert (drawn.size, drawn.info) == ((20, 40), {})


def test_a_pdf_that_cannot_be_drawn_fails_alone():
    drawer, good = PageDrawer(), pdf(("Title", "Text"))
    try:
        for data, number in ((b"%PDF-1.4 cut short", 1), (good, 2)):
            with pytest.raises(Refused, match="cannot be drawn"):
                drawer.draw("pdf", data, number)
        assert drawer.draw("pdf", good, 1).startswith(b"\x89PNG")
    finally:
        drawer.close()


def test_a_document_lists_its_versions_and_their_differences(site):
    path = f"{MAIN}/documents/{site.project.document_id('travel.md')}"
    versions = site.get(path, "staff").json()["versions"]
    assert [version["standing"] for version in versions] == ["superseded", "current"]
    old, new = (version["document_version_id"] for version in versions)
    changes = site.get(f"{path}/diff", "staff", params={"from": old, "to": new}).json()["changes"]
    assert [(change["change"], change["text"].split()[-2]) for change in changes] == [
        ("removed", "thirty"),
        ("added", "ten"),
    ]


def test_a_forbidden_id_and_an_unknown_id_get_the_same_answer(site):
    (hit,) = site.hits("zirconium", "hr")
    version, public = hit["document_version_id"], site.project.document_id("travel.md")
    for path in (
        f"citations/{hit['citation']['id']}",
        f"citations/{hit['citation']['id']}/pages/1",
        f"documents/{hit['document_id']}",
        f"documents/{hit['document_id']}/diff?from={version}&to={version}",
    ):
        forbidden = said(site.get(f"{MAIN}/{path}", "staff"))
        assert forbidden == said(site.get(f"{MAIN}/{re.sub('[0-9a-f]{32}', '0' * 32, path)}", "staff"))
        assert forbidden[0] == 404
        assert "pages" in path or site.get(f"{MAIN}/{path}", "hr").is_success
    assert site.get(f"{MAIN}/documents/{public}/diff?from={version}&to={version}", "staff").status_code == 404


def test_the_openapi_document_is_whole_and_describes_the_answers(site):
    document = site.get("/openapi.json").json()
    schemas = document["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))) <= schemas.keys()
    assert schemas["Hit"]["properties"].keys() == site.hits("valve", "staff")[0].keys()
    assert document["paths"]["/v1/collections/{collection}/search"]["post"]["security"]


def test_a_search_of_the_past_gives_a_citation_that_opens_as_superseded(site):
    document = site.get(f"{MAIN}/documents/{site.project.document_id('travel.md')}", "staff").json()
    (hit,) = site.hits("receipts", "staff", as_of=document["versions"][0]["recorded_at"])
    found = site.get(f"{MAIN}/citations/{hit['citation']['id']}", "staff").json()
    assert "thirty" in found["lines"][-1]["text"]
    assert found["passage"]["standing"] == "superseded"
