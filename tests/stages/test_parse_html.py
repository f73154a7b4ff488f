import pytest

from tests.stages.documents import elements, read, refusal, texts


def test_structure_and_lines():
    page = """<html><head><title>T</title><script>var x</script></head><body><p>Before any heading</p>
        <h1>Alarms</h1>
        <p>Close the <b>val</b>ve<br>at 10<sup>3</sup> Pa,
        <b>장비</b>는.</p>
        <ol start="3"><li><p>three</p><ul><li>inner</ul><li>four</ol>
        <pre>a\n  b</pre>
        <figure><img alt="A pump"><figcaption>Figure 1</figcaption></figure></body></html>after the end"""
    assert [(e.kind, e.text, e.place.lines) for e in elements(page, "html")] == [
        ("paragraph", "Before any heading", (1, 1)),
        ("heading", "Alarms", (2, 2)),
        ("paragraph", "Close the valve\nat 10^3 Pa, 장비는.", (3, 4)),
        ("list_item", "3. three", (5, 5)),
        ("list_item", "- inner", (5, 5)),
        ("list_item", "4. four", (5, 5)),
        ("code", "a\n  b", (6, 7)),
        ("figure", "A pump", (8, 8)),
        ("caption", "Figure 1", (8, 8)),
        ("paragraph", "after the end", (8, 8)),
    ]


def test_navigation_hidden_and_deleted_text_stay_out():
    page = """<header><a href="/">Home</a></header><nav>Menu</nav><div class="navbar"><a>Docs</a></div>
        <div class="has-sidebar">Limit: <del>ten</del><ins>five</ins>, not <s>six</s><!-- no --></div>
        <p hidden>secret</p><p style="display: none">secret</p><div role="tabpanel" hidden>Second tab</div>
        <article><header>By the safety team</header><footer>Revised in May</footer></article><footer>©</footer>"""
    assert texts(page, "html") == ["Limit: five, not ~~six~~", "Second tab", "By the safety team", "Revised in May"]


def test_spans_keep_their_columns():
    page = """<table><caption>Limits</caption><tr><th rowspan=2>Gas<th colspan=2>Flow<th>Unit
        <tr><th>min<th>max<th>
        <tr><td>Ar<td><td>9<td>sccm</table>"""
    caption, table = elements(page, "html")
    assert (caption.text, table.header_rows) == ("Limits", 2)
    assert table.text == "Gas | Flow |  | Unit\nGas | min | max\nAr |  | 9 | sccm"
    assert [(cell.row_span, cell.column_span) for cell in table.cells[:2]] == [(2, 1), (1, 2)]


def test_a_layout_table_is_read_as_flow():
    page = "<table><tr><td>a<td><h2>Title</h2><p>Body</p><tr><td>b<td>c</table>"
    assert ("heading", "Title") in read(page, "html")


@pytest.mark.parametrize(
    ("declared", "actual", "words"),
    [
        ("euc-kr", "cp949", "똠방각하"),
        ("euc-kr", "utf-8", "점검"),
        ("Shift_JIS", "cp932", "点検"),
        ("ISO-2022-JP", "iso2022_jp", "点検"),
        ("x", "utf-16", "é"),
    ],
)
def test_charsets(declared, actual, words):
    assert texts(f'<meta charset="{declared}"><p>{words}'.encode(actual), "html") == [words]


def test_deep_nesting_is_read_or_refused_but_never_cut_short():
    assert texts("<font>" * 1500 + "deep", "html") == ["deep"]
    assert refusal("<div>" * 5000 + "deep", "html") == "limit"
