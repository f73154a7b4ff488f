from datetime import timedelta

import pytest

from knowledge_pipeline.model.clock import utc_now
from knowledge_pipeline.model.errors import SourceError
from knowledge_pipeline.sources.sidecars import SecondLook


@pytest.mark.parametrize(("seconds_ago", "state"), [(0, None), (60, "changed")])
def test_one_look_serves_the_files_that_were_written_before_it(seconds_ago, state):
    now, names, looks = utc_now(), ["a.md", "b.md"], []
    again = SecondLook(lambda folder: looks.append(folder) or names)
    for name in names:
        again.require_no_sidecar("docs", name, now - timedelta(minutes=1), now)
    assert looks == ["docs"]

    names.append("B.Metadata.json")
    with pytest.raises(SourceError, match="its sidecar"):
        again.require_no_sidecar("docs", "b.md", now - timedelta(seconds=seconds_ago), now, state)
