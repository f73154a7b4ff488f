"""A check, a history or a plan that has something to say says it."""

import pytest

from tests.accidents.driver import about, cases, numbering_from, table

SECRET = about("zirconium")


def structure(site):
    (verdict,) = (verdict for verdict in site.status()["verdicts"] if verdict["gate"] == "structure")
    return verdict


@pytest.mark.parametrize("change", ["a suite is added", "the suite is edited", "beside a new file"])
def test_a_changed_suite_runs_on_what_already_serves(site, change):
    if change != "a suite is added":
        site.configure(site.forbid("DRAFT"))
    site.write("deal.md", SECRET)
    site.sync()
    suite = site.forbid("zirconium")
    if change == "a suite is added":
        site.configure(suite)
    if change == "beside a new file":
        site.write("canteen.md", about("noodles"))
    assert site.json("sync")["collections"]["main"]["gates"].get("structure") == "warned"
    assert "deal.md" in str(structure(site)["offenders"]) and "travel.md" not in str(structure(site)["offenders"])
    if change == "beside a new file":
        assert site.finds("noodles") == {"canteen.md"}


def test_a_changed_suite_that_all_text_meets_passes_and_embeds_nothing(site):
    site.sync()
    site.configure(site.forbid("DRAFT"))
    assert site.json("sync")["work"] == {"parsed": 0, "embedded": 0}
    assert structure(site)["status"] == "passed"
    assert not site.json("plan")["pending"]


@pytest.mark.parametrize("contents", ["ABA", "ABCAB"])
def test_the_history_of_a_document_only_grows(site, contents):
    before = []
    for letter in contents:
        site.write("deal.md", f"{SECRET}\nThis is state {letter}.\n")
        site.sync()
        (item,) = site.json("explain", "deal.md")["items"]
        versions = [(v["document_version_id"], v["parent_version_id"], v["recorded_at"]) for v in item["versions"]]
        assert versions[:-1] == before
        assert [version["state"] == "ACTIVE" for version in item["versions"]] == [*[False] * len(before), True]
        before = versions


@cases(
    "tables, keys",
    {
        "exclude": ([], {"exclude": ["old/**"]}),
        "include": ([], {"include": ["travel.md"]}),
        "require_sidecar": ([], {"require_sidecar": True}),
        "version_pattern": ([], {"version_pattern": r"(?P<id>.+)_Rev(?P<revision>\d+)\."}),
        "max_file_mb": ([table("[parsing]", {"max_file_mb": 1})], {}),
    },
)
def test_plan_lists_the_documents_that_a_change_of_settings_would_remove(site, tables, keys):
    site.sidecar("travel.md", tags=["travel"])
    site.write("old/deal_Rev1.md", SECRET + "\n" * (1_200_000 if tables else 0))
    site.write("old/deal_Rev2.md", about("hafnium"))
    site.sync()
    site.configure(*tables, **keys)
    said = site.kp("plan").out
    assert "old/deal_Rev1.md" in said and "travel.md" not in said, said
    assert "old/deal_Rev1.md" in [change["path"] for change in site.json("plan")["sources"]["docs"]["changes"]]
    assert site.finds("zirconium") == {"old/deal_Rev1.md"}
    site.sync_anyhow()
    assert not site.finds("zirconium")


def test_releases_go_on_past_the_millionth_generation(site):
    with numbering_from(999_999):
        for word in ("apples", "pears", "plums"):
            site.write("fruit.md", about(word))
            site.sync()
            assert site.finds(word) == {"fruit.md"}
        assert site.status()["generation"] == "g1000001"
        assert "g1000000 -> g1000001" in site.kp("diff").out
        site.kp("verify")
