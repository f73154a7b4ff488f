import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.relations import Signature
from knowledge_pipeline.similarity.lookup import Signatures
from knowledge_pipeline.similarity.shingles import Text, sign
from knowledge_pipeline.stages.relate import translations
from knowledge_pipeline.stages.relate.alignment import changes
from knowledge_pipeline.stages.relate.differences import between_languages, between_part_and_whole, between_versions
from knowledge_pipeline.store.frames import to_frame

BEFORE, AFTER = "This page is for the night shift.\n\n", "\n\nAsk your supervisor about anything else."


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("Use 5 mW here.", "Use 5 MW here.", "number"),
        ("Give 10mg now.", "Give 10ml now.", "number"),
        ("Keep it < 5 bar.", "Keep it > 5 bar.", "number"),
        ("It costs $5 each.", "It costs €5 each.", "number"),
        ("Due on 3 May.", "Due on 3 June.", "number"),
        ("Add ½ cup.", "Add ¼ cup.", "number"),
        ("Add 5 - 3 turns.", "Add 5 + 3 turns.", "number"),
        ("Use chamber A today.", "Use chamber B today.", "code"),
        ("Use chamber A today.", "Use chamber today.", "wording"),
        ("Set it to OPEN now.", "Set it to Open now.", "code"),
        ("Written in C++ only.", "Written in C# only.", "code"),
        ("Set max_size there.", "Set min_size there.", "code"),
        ("Stop if x == y holds.", "Stop if x != y holds.", "negation"),
        ("It is safe to enter.", "It is unsafe to enter.", "negation"),
        ("Gloves | ✓", "Gloves | ✗", "wording"),
        ("Smoking is allowed.", "Smoking is prohibited.", "negation"),
        ("The contact is Johnson.", "The contact is Johnston.", "wording"),
        ("The employer pays it.", "The employee pays it.", "wording"),
        ("It is a typical case.", "It is atypical case.", "wording"),
        ("Left: open.\nRight: close.", "Left: close.\nRight: open.", "wording"),
        ("Sales staff get a car.", "Bring your own lunch.", "wording"),
        ("밸브를 연다.", "밸브를 못 연다.", "negation"),
        ("출입이 가능하다.", "출입이 불가능하다.", "negation"),
        ("한도는 삼십만 원이다.", "한도는 오십만 원이다.", "number"),
        ("기한은 삼 일이다.", "기한은 이 일이다.", "wording"),
        ("가 구역에 둔다.", "구역에 둔다.", "wording"),
        ("갑이 을에게 지급한다.", "을이 갑에게 지급한다.", "wording"),
        ("고객은 회사를 보호한다.", "고객을 회사가 보호한다.", "wording"),
        ("Check the pump, then leave.", "Check the pump;\nthen leave!", None),
        ("We recieve the goods.", "We receive the goods.", None),
        ("The pump is loud.", "The pump is new. The pump is loud.", None),
        ("안전 수칙을 안내한다.", "안전수칙을 안내한다. 궁금한 점은 묻는다.", None),
    ],
)
def test_the_kind_of_a_difference_is_named(a, b, expected):
    a, b = Text(BEFORE + a + AFTER), Text(BEFORE + b + AFTER)
    for found in (between_versions(a, b), between_versions(b, a)):
        assert expected in found if expected else found == ()


@pytest.mark.parametrize(
    ("in_whole", "expected"),
    [
        ("Do not run. Vent the chamber and then open the door. Wait 5 hours.", ()),
        ("Vent the chamber and then open the door. Never run.", ()),
        ("Never Vent the chamber and then open the door.", ("negation",)),
        ("Vent the chamber and then do not open the door.", ("negation",)),
        ("Vent the chamber and then open the door after 5 hours.", ("number",)),
        ("Vent the chamber and then close the door.", ("wording",)),
    ],
)
def test_an_excerpt_is_compared_with_its_own_sentences_in_the_whole(in_whole, expected):
    part = Text("Vent the chamber and then open the door.")
    assert between_part_and_whole(part, Text(BEFORE + in_whole + AFTER)) == expected


def test_an_excerpt_under_another_code_differs():
    body = "\n\nVent the chamber and then open the door."
    assert between_part_and_whole(Text("Alarm E205" + body), Text(f"{BEFORE * 3}Alarm E204{body}{AFTER}")) == ("code",)


def test_figures_are_compared_by_value_across_languages():
    assert between_languages("Pay 50,000 won in forty five days from March.", "3월부터 45일 안에 5만 원을 낸다.") == ()
    assert between_languages("Pay 50,000 won.", "5천 원을 낸다.") == ("number",)


WORDS = st.lists(st.sampled_from(["a", "valve", "not", "5", "밸", "브", "valve.", "\n"]), max_size=40).map(" ".join)


@given(WORDS, WORDS, WORDS, WORDS)
def test_the_changes_turn_one_text_into_the_other(start, old, new, end):
    a, b = Text(f"{start} {old} {end}"), Text(f"{start} {new} {end}")
    rebuilt, at = [], 0
    for change in changes(a, b):
        assert change.a.start >= at
        rebuilt += a.tokens[at : change.a.start] + b.tokens[change.b.start : change.b.stop]
        at = change.a.stop
    assert rebuilt + a.tokens[at:] == b.tokens
    between_versions(a, b)
    between_part_and_whole(a, b)


def test_signatures_are_a_storage_format():
    signature = sign(("", "Close valve V-1 first. 밸브를 먼저 닫는다."))
    assert ids.bytes_digest(signature.keys + signature.sketch)[:16] == "70da66d3f1bd2d29"


def test_signing_loads_no_scipy_and_leaves_datasketch_usable():
    script = (
        "import sys; from knowledge_pipeline.similarity.shingles import sign\n"
        "sign(('', 'close the valve')); assert 'scipy' not in sys.modules\n"
        "from datasketch import MinHashLSH"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_among_many_vectors_the_keys_find_a_translation():
    random = np.random.default_rng(0)
    common, topics = random.normal(size=384), random.normal(size=(2500, 384))

    def side(name, count):
        """As with the default model: a cosine of 0.76 between unrelated texts, and 0.95 between translations."""
        vectors = 0.76**0.5 * common + 0.19**0.5 * topics[:count] + 0.05**0.5 * random.normal(size=(count, 384))
        rows = [translations.sign(f"{n:08x}{name}", "", vector) for n, vector in enumerate(vectors)]
        return Signatures(to_frame(Signature, rows), translations.CROWD)

    own, other = side("ko", 100), side("en", 2500)
    found = translations.nearest(own.digests, own, other)
    assert sum(a[:8] == b[:8] for a, (b, _) in found.items()) >= 95
