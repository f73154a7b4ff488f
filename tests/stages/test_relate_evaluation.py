"""Scores duplicate detection on the model-labelled set in duplicates.toml. `pytest -s` prints the table."""

import os
import textwrap
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from knowledge_pipeline.model.relations import EXACT
from knowledge_pipeline.operations.duplicates import groups
from knowledge_pipeline.stages.relate.stage import RELATE
from tests.project import HR_RULE, Project, ingest

SET = tomllib.loads(Path(__file__).with_name("duplicates.toml").read_text(encoding="utf-8"))
OTHER_TENANT = """
[collections.other]
tenant = "other"
[sources.other]
collection = "other"
uri = "other"
allow = ["everyone"]
"""
MERGING = ("LINK_AS_COPY", "LINK_AS_VERSION", "LINK_AS_TRANSLATION")
APART = ("KEEP_SEPARATE", "SHARE_PHYSICAL_BLOB_ONLY")


class Pair(NamedTuple):
    kind: str
    language: str
    a: str
    b: str
    found_as: tuple[str, ...]
    differs: str | None = None


def edited(text, edits):
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    return text


def repackaged(text, language):
    """Other bytes for the same words: another encoding, line ending and wrapping."""
    return text.replace(".\n", ".  ").replace("\n", "\r\n").encode("utf-16" if language == "en" else "cp949")


def pdf(text, language, producer):
    """One page, in a font that every reader knows by name."""
    fonts = {
        "en": "/Subtype/Type1/BaseFont/Helvetica",
        "ko": "/Subtype/Type0/BaseFont/HYGoThic-Medium/Encoding/UniKS-UCS2-H/DescendantFonts[<</Type/Font"
        "/Subtype/CIDFontType0/BaseFont/HYGoThic-Medium"
        "/CIDSystemInfo<</Registry(Adobe)/Ordering(Korea1)/Supplement 1>>>>]",
    }
    lines = (line.encode("ascii" if language == "en" else "utf-16-be").hex() for line in textwrap.wrap(text, 40))
    stream = "BT /F 11 Tf 14 TL 50 750 Td " + " ".join(f"<{line}> Tj T*" for line in lines) + " ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        f"<</Type/Font{fonts[language]}>>",
        f"<</Producer({producer})>>",
    ]
    body, offsets = "%PDF-1.4\n", ""
    for number, content in enumerate(objects, 1):
        offsets += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer<</Size 7/Root 1 0 R/Info 6 0 R>>\nstartxref\n{len(body)}\n%%EOF\n"
    return f"{body}xref\n0 7\n0000000000 65535 f \n{offsets}{trailer}"


def write_pdfs(project, language):
    for notice in SET["notices"]:
        paths = [f"{language}/{notice['name']}-{producer}.pdf" for producer in ("word", "scanner")]
        for path in paths:
            project.write(path, pdf(notice[language], language, path))
        yield Pair("same_content_different_pdf_metadata", language, *paths, ("normalized_exact",))


def write_topic(project, topic, language):
    name, text = f"{language}/{topic['name']}", topic[language]
    original = f"{name}.md"

    def add(kind, path, content, found_as, differs=None, **sidecar):
        project.write(path, content)
        if sidecar:
            project.sidecar(path, **sidecar)
        return Pair(kind, language, path, original, found_as, differs)

    project.write(original, text)
    os.utime(project.docs / original, (10**9, 10**9))  # the oldest file counts as the original
    yield add("exact_reupload", f"{name} (1).md", text, ("byte_exact",))
    yield add("same_content_different_packaging", f"{name}-export.md", repackaged(text, language), EXACT)
    yield add("same_text_different_acl", f"hr/{name}.md", text, EXACT, "access")
    yield add("old_vs_current_validity", f"{name}-2020.md", text, EXACT, "validity", valid_to="2020-12-31")
    yield Pair("appendix_contained_in_manual", language, original, f"{language}/manual.md", ("contained",))
    project.write(f"inbox/{name}.md", text)
    yield Pair("renamed_object", language, f"filed/{name}.md", original, ("byte_exact",))
    for number, variant in enumerate(topic["variants"]):
        if variant["of"] == language:
            content, sidecar = edited(text, variant["edit"]), variant.get("sidecar", {})
            yield add(variant["kind"], f"{name}-{number}.md", content, ("near",), variant.get("differs"), **sidecar)


def write_other_tenant(folder):
    folder.mkdir()
    for pair in (*SET["topics"], *SET["translations"]):
        paths = [f"{pair['name']}.{language}.md" for language in ("en", "ko")]
        for path, language in zip(paths, ("en", "ko"), strict=True):
            (folder / path).write_text(pair[language], encoding="utf-8")
        kind = "translation_with_local_policy_difference" if "differs" in pair else "translation"
        yield Pair(kind, "en-ko", *paths, ("semantic",), pair.get("differs"))


def relate(project):
    run = project.run()
    for source, collection in (("docs", "main"), ("other", "other")):
        ingest(run, source)
        RELATE.run(run, collection)
    return run


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("duplicates"))
    project.configure(more=HR_RULE + OTHER_TENANT)
    pairs = list(write_other_tenant(project.root / "other"))
    for language in ("en", "ko"):
        pairs += [pair for topic in SET["topics"] for pair in write_topic(project, topic, language)]
        pairs += write_pdfs(project, language)
        project.write(f"{language}/manual.md", "\n".join(topic[language] for topic in SET["topics"]))
    relate(project)
    project.move("inbox", "filed")
    run = relate(project)
    links = [link for name in ("main", "other") for group in groups(run, name) for link in group.relations]
    return run, pairs, links


def classes(links):
    """For each path, all the paths that these relations join it to."""
    joined = {}
    for link in links:
        both = set().union(*(joined.get(member.path, {member.path}) for member in link.members))
        joined |= dict.fromkeys(both, both)
    return lambda path: joined.get(path, {path})


def outcome(pair, links):
    """The relation that speaks for a pair. One copy stands for the others."""
    copies = classes(link for link in links if link.action == "LINK_AS_COPY")
    in_a, in_b = copies(pair.a), copies(pair.b)
    if in_a == in_b:
        in_a, links = {pair.a}, [link for link in links if link.action == "LINK_AS_COPY"]
    for link in links:
        ends = link.document.path, link.other.path
        if any(a in in_a and b in in_b for a, b in (ends, ends[::-1])):
            return link
    return None


def is_right(pair, link):
    if not link or link.kind not in pair.found_as:
        return False
    if pair.differs:
        return pair.differs in (*link.evidence.in_text, *link.evidence.in_terms)
    return link.action not in APART


def test_true_duplicates_are_found_and_differences_are_named(evaluated):
    _, pairs, links = evaluated
    outcomes = [(pair, outcome(pair, links)) for pair in pairs]
    print("\n| Kind | Pairs | Right | Actions |\n|---|---|---|---|")
    for kind in dict.fromkeys(pair.kind for pair in sorted(pairs, key=lambda pair: bool(pair.differs))):
        own = [(pair, link) for pair, link in outcomes if pair.kind == kind]
        actions = Counter(link.action if link else "no relation" for _, link in own)
        listed = ", ".join(f"{number} {action}" for action, number in actions.most_common())
        print(f"| {kind} | {len(own)} | {sum(is_right(*each) for each in own)} | {listed} |")
    wrong = [(pair, link and link.evidence) for pair, link in outcomes if not is_right(pair, link)]
    print(*wrong, sep="\n")
    for language in ("en", "ko"):
        for hard in (False, True):
            right = [is_right(p, link) for p, link in outcomes if language in p.language and bool(p.differs) == hard]
            assert sum(right) >= 0.95 * len(right) > 0, wrong


def test_nothing_is_merged_wrongly_even_through_other_documents(evaluated):
    _, pairs, links = evaluated
    same = {pair.a: pair.b for pair in pairs if not pair.differs and "contained" not in pair.found_as}
    merged = classes(link for link in links if link.action in MERGING)
    for pair in pairs:
        assert len({same.get(path, path) for path in merged(pair.a)}) == 1, pair
    parts = {pair.a for pair in pairs if "contained" in pair.found_as}
    marked = {link.document.path for link in links if link.action == "MARK_CONTAINMENT"}
    assert {same.get(path, path) for path in marked} == parts
    proposed = {frozenset(m.path for m in link.members) for link in links if link.document.source == "other"}
    assert proposed <= {frozenset((pair.a, pair.b)) for pair in pairs}


def test_no_relation_crosses_tenants(evaluated):
    run, _, _ = evaluated
    texts = {}
    for source, collection in (("docs", "main"), ("other", "other")):
        rows = run.store.registry(source).current()
        texts[source] = {row.version.text_digest for row in rows}
        related = {end for row in run.store.relations[collection].current() for end in (row.from_id, row.to_id)}
        assert related and related <= {row.document_id for row in rows}
    assert len(texts["docs"] & texts["other"]) == 2 * len(SET["topics"])
