import pytest

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.search.synonyms import SynonymFile, Synonyms

LINES = """# leave
PTO, paid time off, 연차
정기 점검 => PM  # one way
IT, help desk
C#, csharp
"""


@pytest.mark.parametrize(
    ("query", "others"),
    [
        ("ask for pto", ["ask for paid time off", "ask for 연차"]),
        ("Paid times off?", ["PTO?", "연차?"]),
        ("연차는 며칠", ["PTO는 며칠", "paid time off는 며칠"]),
        ("PTO를", ["paid time off를", "연차를"]),
        ("정기점검을 한다", ["PM을 한다"]),
        ("call IT", ["call help desk"]),
        ("C# guide", ["csharp guide"]),
        *((query, []) for query in ("PM", "call it", "C guide", "laptop", "연차별")),
    ],
)
def test_a_query_is_reworded(query, others):
    assert Synonyms(LINES).wordings(query) == [query, *others]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp949"])
def test_a_file_is_read_as_people_save_it(tmp_path, encoding):
    (tmp_path / "s.txt").write_bytes("연차, 유급 휴가,\r\n정기 점검, 예방 정비\r\n".encode(encoding))
    assert SynonymFile(tmp_path / "s.txt").current().wordings("연차") == ["연차", "유급 휴가"]


@pytest.mark.parametrize(("text", "cause"), [("a, b\nc =>", "line 2"), ("a; b", "line 1"), (None, "No such file")])
def test_a_bad_file_names_its_fault(tmp_path, text, cause):
    if text:
        (tmp_path / "s.txt").write_text(text)
    with pytest.raises(UsageError, match=cause):
        SynonymFile(tmp_path / "s.txt").current()
