"""CSV, XLSX and ODS."""

import datetime

import odfdo
import pytest
import xlsxwriter
from openpyxl import Workbook
from openpyxl.styles import Font

from tests.stages.documents import elements, saved, texts


def cells(data):
    (table,) = elements(data, "csv")
    return [(cell.row, cell.column, cell.text) for cell in table.cells]


def test_one_column_a_byte_order_mark_and_a_quoted_line_break():
    assert cells("name\nKim, Minsu\nLee\n") == [(0, 0, "name"), (1, 0, "Kim, Minsu"), (2, 0, "Lee")]
    assert cells("\ufeffid,name\r\n1,김\r\n") == [(0, 0, "id"), (0, 1, "name"), (1, 0, "1"), (1, 1, "김")]
    broken = 'id,note\n1,"two\nlines, ""quoted"""\n2,x'
    assert cells(broken)[3] == (1, 1, 'two\nlines, "quoted"')
    assert [place.lines for place in elements(broken, "csv")[0].rows] == [(1, 1), (2, 3), (4, 4)]


@pytest.mark.parametrize("data", ["a;b\n1,5;2,5", "a\tb\n\n1,5\t2,5\n\t", 'a, b\n"1,5", "2,5"', "sep=:\na:b\n1,5:2,5"])
def test_delimiters(data):
    assert texts(data, "csv") == ["a | b\n1,5 | 2,5"]


def test_a_title_is_not_the_header():
    assert texts("Stock, March\n\npart;count\nseal;4\nvalve;2", "csv") == [
        "Stock, March",
        "part | count\nseal | 4\nvalve | 2",
    ]


def test_a_styled_cell_far_below_adds_nothing():
    book = Workbook()
    for row in range(10):
        book.active.append([f"part {row}", row])
    book.active["XFD1048570"].font = Font(bold=True)
    _, table = elements(saved(book), "xlsx")
    assert (len(table.cells), str(table.place)) == (20, "sheet Sheet A1:B10")


@pytest.mark.parametrize(
    ("value", "style", "shown"),
    [
        (0.155, "0%", "16%"),
        (0.1 + 0.2, "General", "0.3"),
        (1234.5, '#,##0.00"원"', "1,234.50원"),
        (-1234, "[$₩-412]#,##0_);[Red](#,##0)", "-₩1,234"),
        (42, "00000", "00042"),
        (1012345678, "000\\-0000\\-0000", "010-1234-5678"),
        (1, "\\1\\.0#", "1.01"),
        (1.5, "[h]:mm", "36:00:00"),
        (12345, "0.00E+00", "12345"),
        (datetime.date(2026, 3, 1), "mm-dd-yy", "2026-03-01"),
    ],
)
def test_values_read_as_they_are_shown(value, style, shown):
    book = Workbook()
    book.active["A1"] = value
    book.active["A1"].number_format = style
    assert texts(saved(book), "xlsx") == ["Sheet", shown]


def test_tables_titles_text_boxes_and_hidden_sheets(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet("재고")
        sheet.merge_range("B1:C1", "Stock")
        for row, values in {2: ["part", "count"], 3: ["seal", 4], 5: ["valve", 2], 7: ["who", "when"]}.items():
            sheet.write_row(row - 1, 1, values)
        sheet.write_formula("C8", "=1+1", value=2)
        sheet.insert_textbox("F2", "Count again in May")
        hidden = book.add_worksheet("Hidden")
        hidden.write("A1", "secret")
        hidden.hide()
    assert [(e.text, str(e.place)) for e in elements((tmp_path / "a.xlsx").read_bytes(), "xlsx")] == [
        ("재고", "sheet 재고"),
        ("Stock", "sheet 재고 B1:C1"),
        ("part | count\nseal | 4\nvalve | 2", "sheet 재고 B2:C5"),
        ("who | when\n| 2", "sheet 재고 B7:C8"),
        ("Count again in May", "sheet 재고"),
    ]


def test_struck_and_raised_text_is_marked(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 90, book.add_format({"font_strikeout": True}))
        sheet.write_rich_string("B1", "10", book.add_format({"font_script": 1}), "3", " Pa")
    assert texts((tmp_path / "a.xlsx").read_bytes(), "xlsx")[1] == "~~90~~ | 10^3 Pa"


def test_ods_without_its_comments_and_hidden_sheets():
    document, sheet = odfdo.Document("spreadsheet"), odfdo.Table("Stock")
    document.body.clear()
    sheet.set_values([["part", "count"], ["seal", 4]], "B3")
    sheet.get_cell("B3", clone=False).append(odfdo.Annotation("Are you sure?"))
    style = '<style:style style:name="ta2" style:family="table"><style:table-properties table:display="false"/>'
    document.insert_style(odfdo.Element.from_tag(f"{style}</style:style>"), automatic=True)
    hidden = odfdo.Table("Salaries", style="ta2")
    hidden.set_value("A1", "secret")
    document.body.extend([sheet, hidden])
    assert [(e.text, str(e.place)) for e in elements(saved(document), "ods")] == [
        ("Stock", "sheet Stock"),
        ("part | count\nseal | 4", "sheet Stock B3:C4"),
    ]
