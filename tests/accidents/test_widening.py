"""Only an edit of `allow`, an approval or the source's own permissions widen access."""

import json
import unicodedata

import pytest

from tests.accidents.driver import HR, HR_RULE, ONE_MORE_LINE, about, alias_finds, cases, rule, sentences, source

SECRET = about("zirconium")
OUT_OF_FORCE = {
    "draft": {"status": "draft"},
    "archived": {"status": "archived"},
    "future": {"valid_from": "2999-01-01"},
    "expired": {"valid_to": "2001-01-01"},
}


def with_sidecar(site, **values):
    site.write("deal.md", SECRET)
    site.sidecar("deal.md", **values)
    site.sync()


# Sidecars


@cases("rewritten", {"tags alone": {"tags": ["pay"]}, "nothing": {}, "another deny": {"deny": ["user:lee"]}})
def test_a_sidecar_that_loses_its_allow_keeps_its_access(site, rewritten):
    with_sidecar(site, allow=[HR])
    site.sidecar("deal.md", **rewritten)
    site.sync_anyhow()
    assert not site.finds("zirconium")
    assert site.finds("zirconium", HR) == {"deal.md"}
    site.assert_held("access", "deal.md")


def test_a_hold_outlasts_an_edit_stops_nothing_else_and_ends_with_an_approval(site):
    with_sidecar(site, allow=[HR])
    site.sidecar("deal.md", tags=["pay"])
    site.sync_anyhow()
    site.write("deal.md", SECRET + ONE_MORE_LINE)
    site.write("canteen.md", about("noodles"))
    site.sync_anyhow()
    assert not site.finds("zirconium")
    assert site.finds("noodles") == {"canteen.md"}
    site.assert_held("access", "deal.md")
    site.approve("access")
    assert site.finds("zirconium") == {"deal.md"}


@cases("restriction", {"deny": {"deny": ["user:kim"]}, **OUT_OF_FORCE})
def test_a_sidecar_that_loses_another_restriction_keeps_it(site, restriction):
    with_sidecar(site, **restriction)
    site.sidecar("deal.md", tags=["pay"])
    site.sync_anyhow()
    assert not site.finds("zirconium", "user:kim")
    site.assert_held("access", "deal.md")


def test_a_sidecar_that_states_the_wider_value_is_obeyed_at_once(site):
    edits = {
        "copper": ({"allow": [HR]}, {"allow": ["everyone"]}),
        "nickel": ({"deny": ["user:kim"]}, {"deny": []}),
        "cobalt": ({"status": "draft"}, {"status": "approved"}),
        "indium": ({"valid_from": "2999-01-01"}, {"valid_from": "2001-01-01"}),
        "osmium": ({"valid_to": "2001-01-01"}, {"valid_to": "2999-01-01"}),
    }
    for word, (before, _) in edits.items():
        site.write(f"{word}.md", about(word))
        site.sidecar(f"{word}.md", **before)
    site.sync()
    assert not any(site.finds(word, "user:kim") for word in edits)
    for word, (_, after) in edits.items():
        site.sidecar(f"{word}.md", **after)
    site.sync()
    assert all(site.finds(word, "user:kim") for word in edits)


@pytest.mark.parametrize("accident", ["lost", "left behind"])
def test_a_file_that_is_out_of_force_stays_out_without_its_sidecar(site, accident):
    for word, values in OUT_OF_FORCE.items():
        site.write(f"{word}.md", about(word))
        site.sidecar(f"{word}.md", **values)
    site.sync()
    paths = {word: f"{word}.md" if accident == "lost" else f"moved/{word}.md" for word in OUT_OF_FORCE}
    for word, path in paths.items():
        site.remove(f"{word}.md.metadata.json") if accident == "lost" else site.move(f"{word}.md", path)
    site.sync_anyhow()
    assert [word for word in paths if site.finds(word, HR) or site.finds(word, HR, as_of="2100-01-01")] == []
    site.assert_held("access", *paths.values())
    site.approve("access")
    assert {word: site.finds(word) for word in paths} == {word: {path} for word, path in paths.items()}


def test_putting_a_lost_sidecar_back_ends_the_hold(site):
    with_sidecar(site, status="draft")
    site.remove("deal.md.metadata.json")
    site.sync_anyhow()
    assert not site.finds("zirconium")
    site.sidecar("deal.md", status="draft")
    site.sync()
    assert not site.finds("zirconium")


@pytest.mark.parametrize("newcomer", ["hr/bands.txt", "hr/BANDS.html"])
def test_a_short_sidecar_does_not_open_a_second_file(site, newcomer):
    site.write("hr/bands.md", about("grades"))
    site.sidecar("hr/bands", allow=["everyone"])
    site.sync()
    site.write(newcomer, SECRET)
    site.sync_anyhow()
    assert not site.finds("zirconium")
    assert site.finds("grades") == {"hr/bands.md"}
    site.assert_held("access", newcomer)
    said = site.kp("status").out
    assert "bands.md" in said and newcomer in said


def test_a_short_sidecar_does_not_open_two_files_that_come_together(site):
    site.write("hr/bands.md", about("grades"))
    site.write("hr/bands.txt", SECRET)
    site.sidecar("hr/bands", allow=["everyone"])
    site.sync_anyhow()
    assert not site.finds("zirconium") and not site.finds("grades")
    said = site.kp("status").out
    assert "bands.md" in said and "bands.txt" in said


def test_a_short_sidecar_that_restricts_leaves_neither_file_open(site):
    site.write("deal.md", SECRET)
    site.sidecar("deal", allow=[HR])
    site.sync()
    site.write("deal.txt", about("annex"))
    site.sync_anyhow()
    assert not site.finds("zirconium") and not site.finds("annex")
    assert site.finds("zirconium", HR) == {"deal.md"}


def test_a_second_file_with_a_sidecar_of_its_own_is_not_held(site):
    site.write("hr/bands.md", about("grades"))
    site.sidecar("hr/bands", allow=["everyone"])
    site.sync()
    site.write("hr/bands.txt", SECRET)
    site.sidecar("hr/bands.txt", allow=["group:board"])
    site.sync_anyhow()
    assert not site.finds("zirconium")
    assert site.finds("grades") == {"hr/bands.md"}
    assert site.status()["held"] == []


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("deal.md.metadata.json.txt", {"allow": [HR]}),
        ("deal.metadata.json.txt", {"status": "draft"}),
        ("deal.md.metadata (1).json", {"allow": [HR]}),
        ("deal.md.metdata.json", {"deny": ["user:kim"]}),
    ],
)
def test_a_misnamed_sidecar_holds_its_file(site, name, values):
    site.write("deal.md", SECRET)
    site.write(name, json.dumps({**values, "owner": "cinnabar"}))
    site.sync_anyhow()
    assert not site.finds("zirconium", "user:kim")
    assert not site.finds("cinnabar", HR)
    assert site.finds("receipts") == {"travel.md"}
    (finding,) = site.assert_held("access", "deal.md")
    assert name in finding["reason"]


def test_naming_the_sidecar_rightly_ends_the_hold(site):
    site.write("deal.md", SECRET)
    site.write("deal.md.metadata.json.txt", json.dumps({"allow": [HR]}))
    site.sync_anyhow()
    site.move("deal.md.metadata.json.txt", "deal.md.metadata.json")
    site.sync()
    assert (site.finds("zirconium"), site.finds("zirconium", HR)) == (set(), {"deal.md"})


def test_a_misnamed_sidecar_that_restricts_nothing_holds_nothing_and_is_no_document(site):
    site.write("deal.md", SECRET)
    site.write("deal.md.metadata.json.txt", json.dumps({"tags": ["cinnabar"]}))
    site.sync()
    assert site.finds("zirconium") == {"deal.md"}
    assert not site.finds("cinnabar")


# Copies and moves


@cases("copy, text", {"as it is": ("bands.md", SECRET), "edited": ("shared/pay.md", SECRET + ONE_MORE_LINE)})
def test_a_restricted_file_that_moves_out_over_two_syncs_stays_closed(site, copy, text):
    site.write("hr/bands.md", SECRET)
    site.sync()
    site.write(copy, text)
    site.sync_anyhow()
    assert not site.finds("zirconium")
    site.remove("hr/bands.md")
    site.sync_anyhow()
    assert not site.finds("zirconium")
    assert site.finds("zirconium", HR) == {copy}
    site.assert_held("access", copy)


def test_a_restricted_file_that_is_deleted_first_and_turns_up_later_stays_closed(site):
    site.write("hr/bands.md", SECRET)
    site.sync()
    site.remove("hr/bands.md")
    site.sync()
    site.write("shared/pay.txt", SECRET + ONE_MORE_LINE)
    site.sync_anyhow()
    assert not site.finds("zirconium")
    site.assert_held("access", "shared/pay.txt")


@cases(
    "copy, text",
    {
        "conflicted": ("deal (Kim's conflicted copy 2027-01-05).md", SECRET + ONE_MORE_LINE),
        "saved as text": ("deal.txt", SECRET.removeprefix("# ")),
        "saved as a page": ("export/page.html", f"<html><body><p>{SECRET.removeprefix('# ')}</p></body></html>"),
        "a new first line": ("notes.md", "# Forwarded\n\nSee below.\n\n" + SECRET.partition("\n\n")[2]),
    },
)
def test_a_near_copy_of_a_restricted_file_has_its_access(site, copy, text):
    with_sidecar(site, allow=[HR])
    site.write(copy, text)
    site.write("canteen.md", about("noodles"))
    site.sync_anyhow()
    assert not site.finds("zirconium")
    assert copy in site.finds("zirconium", HR, paths=[copy])
    assert site.finds("noodles") == {"canteen.md"}
    site.assert_held("access", copy)


@cases("restriction", {"deny": {"deny": ["user:kim"]}, "draft": {"status": "draft"}})
def test_a_conflicted_copy_keeps_other_restrictions_until_it_is_approved(site, restriction):
    with_sidecar(site, **restriction)
    site.write("deal-LAPTOP.md", SECRET + ONE_MORE_LINE)
    site.sync_anyhow()
    assert not site.finds("zirconium", "user:kim")
    site.assert_held("access", "deal-LAPTOP.md")
    site.approve("access")
    assert site.finds("zirconium", "user:kim") == {"deal-LAPTOP.md"}


@pytest.mark.parametrize("public_came", ["first", "in the same first sync"])
def test_a_public_file_stays_public_beside_a_restricted_copy(site, public_came):
    site.write("policy.md", SECRET)
    if public_came == "first":
        site.sync()
    site.write("hr/policy.md", SECRET)
    site.sync()
    site.write("policy.md", SECRET + ONE_MORE_LINE)
    site.sync()
    assert site.finds("zirconium") == site.finds("laptop") == {"policy.md"}


def test_a_public_file_from_a_template_that_a_restricted_file_uses_too_is_not_held(site):
    def minutes(word):
        return "\n".join(["# Minutes\n", *sentences("template", 16), f"\nWe chose {word}.", *sentences(word, 2)])

    site.write("templates/minutes.md", minutes("nothing"))
    site.write("hr/minutes.md", minutes("zirconium"))
    site.sync()
    site.write("canteen/minutes.md", minutes("noodles"))
    site.sync()
    assert site.finds("noodles") == {"canteen/minutes.md"}
    assert not site.finds("zirconium")


def test_a_copy_with_an_allow_of_its_own_is_not_held(site):
    site.write("hr/bands.md", SECRET)
    site.sync()
    site.sidecar("bands.md", allow=["everyone"])
    site.write("bands.md", SECRET)
    site.sync()
    assert site.finds("zirconium") == {"bands.md"}


def test_a_copy_that_is_as_closed_as_its_origin_is_not_held(site):
    site.write("hr/bands.md", SECRET)
    site.sync()
    site.write("hr/old/bands.md", SECRET + ONE_MORE_LINE)
    site.sync()
    assert (site.finds("laptop"), site.finds("laptop", HR)) == (set(), {"hr/old/bands.md"})


def test_a_source_with_no_restrictions_holds_nothing(site):
    site.configure()
    site.write("team/plan.md", about("roadmap"))
    with_sidecar(site, tags=["pay"])
    site.remove("deal.md.metadata.json")
    site.write("deal (conflicted copy).md", SECRET + ONE_MORE_LINE)
    site.move("team", "group")
    site.sync()
    site.write("group/new.md", about("noodles"))
    site.write("deal.txt", SECRET)
    site.remove("deal.md")
    site.sync()
    assert site.finds("laptop") == {"deal (conflicted copy).md"}
    assert (site.finds("roadmap"), site.finds("noodles")) == ({"group/plan.md"}, {"group/new.md"})


@cases(
    "name, collection, slowly",
    {
        "synced before the open one": ("board", "main", False),
        "synced after the open one": ("vault", "main", False),
        "over two syncs": ("vault", "main", True),
        "of another collection": ("vault", "private", False),
    },
)
def test_a_file_from_a_restricted_source_stays_closed_in_an_open_one(site, name, collection, slowly):
    tables = [source(name, name, [HR], collection), "" if collection == "main" else f"[collections.{collection}]"]
    site.configure(*tables)
    if name == "board":
        site.config.write_text(
            site.config.read_text().replace(tables[0], "").replace("[sources.docs]", f"{tables[0]}[sources.docs]")
        )
    site.write(f"../{name}/bands.md", SECRET)
    site.write(f"../{name}/leave.md", about("sabbatical"))
    site.sync()
    site.write("bands.md", SECRET)
    if slowly:
        site.sync_anyhow()
    site.remove(f"../{name}/bands.md")
    site.sync_anyhow()
    assert not site.finds("zirconium")
    assert site.finds("zirconium", HR) == {"bands.md"}
    site.assert_held("access", "bands.md")


def test_a_move_into_a_folder_with_a_wider_rule_is_held(site):
    site.configure(HR_RULE, rule("hr/public/**", allow=["everyone"]))
    site.write("hr/bands.md", SECRET)
    site.sync()
    site.move("hr/bands.md", "hr/public/bands.md")
    site.sync_anyhow()
    assert not site.finds("zirconium")
    site.assert_held("access", "hr/public/bands.md")


@cases(
    "folder, new, later",
    {
        "later": ("people", "people/new.md", True),
        "in the same sync": ("people", "people/new.md", False),
        "moved down, in a new subfolder": ("teams/people", "teams/people/2027/new.md", True),
    },
)
def test_a_new_file_in_a_renamed_restricted_folder_is_held_like_its_neighbours(site, folder, new, later):
    site.write("hr/bands.md", about("grades"))
    site.write("hr/leave.md", about("sabbatical"))
    site.sync()
    site.move("hr", folder)
    if later:
        site.sync(status=3)
    site.write(new, SECRET)
    site.write("teams/canteen.md", about("noodles"))
    site.sync_anyhow()
    assert not site.finds("zirconium")
    assert site.finds("noodles") == {"teams/canteen.md"}
    site.assert_held("access", f"{folder}/bands.md", f"{folder}/leave.md", new)
    site.configure(rule(f"{folder}/**", allow=[HR]))
    site.sync()
    assert (site.finds("zirconium"), site.finds("zirconium", HR)) == (set(), {new})


@pytest.mark.parametrize("folder", ["drafts 2027", "archive/old"])
def test_a_renamed_excluded_folder_is_closed_until_it_is_approved(site, folder):
    site.configure(HR_RULE, exclude=["drafts/**"])
    site.write("drafts/deal.md", SECRET)
    site.write("drafts/deep/annex.md", about("annex"))
    site.sync()
    site.move("drafts", folder)
    site.write("canteen.md", about("noodles"))
    site.sync_anyhow()
    assert not site.finds("zirconium", HR) and not site.finds("annex", HR)
    assert site.finds("noodles") == {"canteen.md"}
    site.assert_held("access", f"{folder}/deal.md", f"{folder}/deep/annex.md")
    site.approve("access")
    assert site.finds("zirconium") == {f"{folder}/deal.md"}


# What the disk says


@cases(
    "uri, later",
    {
        "from the start": ("docs/board", False),
        "spelled in a roundabout way": ("./docs/../docs/board/", False),
        "added later": ("docs/board", True),
    },
)
def test_a_source_inside_another_is_read_by_the_inner_one_alone(site, uri, later):
    site.write("board/deal.md", SECRET)
    site.write("boardgames/chess.md", about("bishop"))
    if later:
        site.sync()
    site.configure(source("board", uri, [HR]))
    site.sync()
    assert not site.finds("zirconium")
    assert site.finds("zirconium", HR) == {"deal.md"}
    assert site.finds("bishop") == {"boardgames/chess.md"}


@pytest.mark.parametrize(("name", "opening", "other"), [("café", "NFC", "NFD"), ("인사", "NFD", "NFC")])
@pytest.mark.parametrize("own_file", [True, False], ids=["beside its own file", "alone"])
def test_a_sidecar_does_not_open_a_file_in_a_folder_of_another_unicode_form(site, name, opening, other, own_file):
    opening, other = (f"hr/{unicodedata.normalize(form, name)}" for form in (opening, other))
    site.write(f"{other}/pay.md", SECRET)
    if (site.docs / opening).exists():
        pytest.skip("this disk takes the two forms for one name")
    site.sidecar(f"{opening}/pay.md", allow=["everyone"])
    if own_file:
        site.write(f"{opening}/pay.md", about("grades"))
    site.sync_anyhow()
    assert not site.finds("zirconium")
    assert not site.finds("zirconium", HR) and not site.finds("grades", HR)
    assert site.finds("receipts") == {"travel.md"}
    assert any("Unicode" in cause for cause in site.quarantined().values())


@cases(
    "closed, mode, later",
    {
        "600": ("team/deal.md", 0o600, False),
        "640": ("team/deal.md", 0o640, False),
        "600 after it served": ("team/deal.md", 0o600, True),
        "its folder 700": ("team", 0o700, False),
    },
)
def test_a_private_file_in_a_tree_that_all_can_read_is_closed_until_it_is_approved(site, closed, mode, later):
    site.configure()
    site.write("canteen.md", about("noodles"))
    site.write("team/deal.md", SECRET)
    if later:
        site.sync()
    (site.docs / closed).chmod(mode)
    site.sync_anyhow()
    assert not site.finds("zirconium", HR)
    assert site.finds("noodles") == {"canteen.md"}
    site.assert_held("access", "team/deal.md")
    site.approve("access")
    assert site.finds("zirconium") == {"team/deal.md"}


def test_making_a_private_file_readable_ends_the_hold(site):
    site.write("canteen.md", about("noodles"))
    file = site.write("deal.md", SECRET)
    file.chmod(0o600)
    site.sync_anyhow()
    file.chmod(0o644)
    site.sync()
    assert site.finds("zirconium") == {"deal.md"}


def test_a_tree_that_is_private_throughout_is_not_held(site):
    site.write("team/deal.md", SECRET)
    for path in (site.docs, *site.docs.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)
    site.sync()
    assert site.finds("zirconium") == {"team/deal.md"}


@pytest.mark.parametrize(
    "binned", ["#recycle/deal.md", "$RECYCLE.BIN/S-1-5-21-1004/$R3F9K2A.md", "team/@Recycle/deal.md"]
)
def test_a_file_in_a_recycle_bin_is_deleted(site, binned):
    site.write("deal.md", SECRET)
    site.write("recycle/glass.md", about("bottles"))
    site.sync()
    site.move("deal.md", binned)
    counts = site.json("sync")["documents"]
    assert not site.finds("zirconium", HR)
    assert counts["deleted"] == 1
    assert site.finds("bottles") == {"recycle/glass.md"}


# Principals


@pytest.mark.parametrize("place", ["source", "rule", "sidecar", "revoke", "revoke everywhere"])
def test_a_denial_ignores_letter_case(site, place):
    site.write("deal.md", SECRET)
    if place == "source":
        site.configure(deny=["user:Kim"])
    elif place == "rule":
        site.configure(rule("deal.md", deny=["user:Kim"]))
    elif place == "sidecar":
        site.sidecar("deal.md", deny=["user:Kim"])
    site.sync()
    if place.startswith("revoke"):
        site.kp("revoke", *(["deal.md"] if place == "revoke" else []), "--principal", "user:Kim")
    assert [caller for caller in ("user:kim", "user:Kim", "USER:KIM") if site.finds("zirconium", caller)] == []
    assert not site.finds("zirconium", "user:kim", as_of="2100-01-01")
    assert site.finds("zirconium", "user:kimberly") == {"deal.md"}


def test_a_denial_in_another_case_holds_for_a_client_of_the_alias(site, alias, cluster):
    with_sidecar(site, deny=["user:Kim"])
    assert not alias_finds(cluster, alias, "zirconium", "user:kim")
    assert not alias_finds(cluster, alias, "zirconium", "user:Kim")
    assert alias_finds(cluster, alias, "zirconium", "user:lee") == {"deal.md"}


def test_an_allow_stays_exact_and_a_near_match_is_reported(site):
    site.write("notes.md", about("annex"))
    site.sidecar("notes.md", allow=["user:kim"])
    with_sidecar(site, allow=["user:Kim"])
    assert (site.finds("zirconium", "user:kim"), site.finds("zirconium", "user:Kim")) == (set(), {"deal.md"})
    said = site.kp("status").out
    assert "user:Kim" in said and "user:kim" in said


def test_a_search_notes_an_allow_that_differs_only_in_case(site):
    site.configure(rule("deal.md", allow=["user:Kim"]))
    site.write("deal.md", SECRET)
    site.sync()
    near = site.kp("search", "zirconium", "--as", "user:kim")
    assert "deal.md" not in near.said
    assert "user:Kim" in near.err
    assert "user:Kim" not in site.kp("search", "zirconium", "--as", "user:lee").said


@cases(
    "tables, keys",
    {
        "a source's deny": ([], {"deny": ["user:kim, user:park"]}),
        "a rule's deny": ([rule("**", deny=["user:kim;user:park"])], {}),
        "a rule's allow": ([rule("**", allow=["user:kim user:park"])], {}),
    },
)
def test_joined_principals_in_the_settings_are_refused(site, tables, keys):
    site.configure(*tables, **keys)
    said = site.sync(status=2).err
    assert "user:kim" in said and "user:park" in said


def test_joined_principals_in_a_revoke_are_refused(site):
    site.sync()
    assert "user:kim" in site.kp("revoke", "travel.md", "--principal", "user:kim,user:park", status=2).err
    assert "user:kim" in site.kp("revoke", "--principal", "user:kim, user:park", status=2).err


def test_joined_principals_in_a_sidecar_hide_its_file(site):
    with_sidecar(site, deny=["user:kim, user:park"])
    assert not site.finds("zirconium", "user:kim") and not site.finds("zirconium", "user:park")
    assert "user:kim" in site.quarantined()["deal.md"]


@pytest.mark.parametrize("principal", ["group:Human Resources", "group:CN=HR,OU=Groups,DC=example,DC=com"])
def test_one_principal_may_hold_a_space_or_a_comma(site, principal):
    site.configure(allow=[principal])
    site.sync()
    assert (site.finds("receipts"), site.finds("receipts", principal)) == (set(), {"travel.md"})


# Patterns


def top_and_deep(site):
    site.write("top.txt", about("summit"))
    site.write("a/deep.txt", about("trench"))


@cases(
    "tables, keys",
    {
        "exclude": ([], {"exclude": ["*.txt"]}),
        "a narrowing allow": ([rule("*.txt", allow=[HR])], {}),
        "a deny": ([rule("*.TXT", deny=["user:kim"])], {}),
        "bare names": ([], {"exclude": ["top.txt", "deep.txt"]}),
    },
)
def test_a_restricting_pattern_without_a_slash_counts_at_any_depth(site, tables, keys):
    site.configure(*tables, **keys)
    top_and_deep(site)
    site.sync()
    assert not site.finds("summit", "user:kim") and not site.finds("trench", "user:kim")
    assert site.finds("receipts", "user:kim") == {"travel.md"}


@cases("tables, keys", {"exclude": ([], {"exclude": ["/*.txt"]}), "a rule": ([rule("/*.txt", allow=[HR])], {})})
def test_a_leading_slash_keeps_a_pattern_at_the_top(site, tables, keys):
    site.configure(*tables, **keys)
    top_and_deep(site)
    site.sync()
    assert (site.finds("summit"), site.finds("trench")) == (set(), {"a/deep.txt"})


@cases(
    "tables, keys",
    {
        "an opening rule": ([rule("*.txt", allow=["everyone"])], {"allow": [HR]}),
        "after a closing rule": ([rule("a/**", allow=[HR]), rule("*.txt", allow=["everyone"])], {}),
        "include": ([], {"include": ["*.txt"]}),
    },
)
def test_an_opening_pattern_without_a_slash_stays_at_the_top(site, tables, keys):
    site.configure(*tables, **keys)
    top_and_deep(site)
    site.sync()
    assert (site.finds("summit", "user:kim"), site.finds("trench", "user:kim")) == ({"top.txt"}, set())


def test_a_pattern_without_a_slash_that_admits_other_people_is_held_below_the_top(site):
    site.configure(rule("*.txt", allow=["user:kim"]), allow=[HR])
    top_and_deep(site)
    site.sync_anyhow()
    assert site.finds("summit", "user:kim") == {"top.txt"}
    assert not site.finds("trench", "user:kim") | site.finds("trench", HR)
    site.assert_held("access", "a/deep.txt")
    site.configure(rule("/*.txt", allow=["user:kim"]), allow=[HR])
    site.sync()
    assert (site.finds("trench", "user:kim"), site.finds("trench", HR)) == (set(), {"a/deep.txt"})


def test_a_revoke_and_a_hold_without_a_slash_count_at_any_depth(site):
    top_and_deep(site)
    site.sync()
    site.kp("revoke", "*.txt")
    assert not site.finds("summit") and not site.finds("trench")
    site.kp("hold", "*.txt")
    assert "legal hold" in site.kp("purge", "a/deep.txt", status=3).err
