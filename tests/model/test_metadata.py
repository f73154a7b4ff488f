import json
from datetime import UTC, datetime

import pytest

from knowledge_pipeline.model.metadata import read_sidecar


@pytest.mark.parametrize("date", ["2027-03-01", "2027/3/1", "2027. 3. 1.", "2027년 3월 1일", "20270301"])
def test_a_bare_date_is_local_and_valid_to_includes_its_day(date):
    sidecar = read_sidecar(json.dumps({"valid_from": date, "valid_to": date}), "Asia/Seoul")
    assert sidecar.valid_from == datetime(2027, 2, 28, 15, tzinfo=UTC)
    assert sidecar.valid_to == datetime(2027, 3, 1, 15, tzinfo=UTC)


def test_unambiguous_spellings_are_accepted():
    sidecar = read_sidecar('{"allow": "group:hr ", "revision": 8, "status": "Draft", "valid_to": "9999-12-31"}', "UTC")
    assert (sidecar.allow, sidecar.revision, sidecar.status) == (("group:hr",), "8", "draft")
    assert sidecar.valid_to.year == 9999


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"valid_to": "01/02/2027"}', "year first"),
        ('{"allow": null}', "null"),
        ('{"allow": ["a"], "allow": ["everyone"]}', "twice"),
        ("[]", "one JSON object"),
        ("", "not JSON"),
    ],
)
def test_doubtful_sidecars_are_refused_with_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_sidecar(text, "UTC")


@pytest.mark.parametrize(("written", "label"), [("1.10", "1.10"), ("1.9", "1.9"), ("3.0", "3"), ("10", "10")])
def test_a_revision_written_as_a_number_keeps_its_meaning(written, label):
    assert read_sidecar(f'{{"revision": {written}}}', "UTC").revision == label


def test_several_principals_in_one_text_are_refused():
    with pytest.raises(ValueError, match="must be a list"):
        read_sidecar('{"deny": "group:temps, user:kim"}', "UTC")
