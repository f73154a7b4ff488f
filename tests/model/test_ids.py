"""Ids are a storage format. If one of these changes, stored data needs a migration."""

import hashlib
import math

from msgspec import Struct

from knowledge_pipeline.model import ids
from knowledge_pipeline.model.records import Statement


def test_a_digest_is_sha256_of_canonical_json():
    canonical = '["한",1,{"a":true,"b":null}]'.encode()
    assert ids.digest("한", 1.0, {"b": None, "a": True}) == hashlib.sha256(canonical).hexdigest()[:32]


def test_ids_are_pinned():
    assert ids.source_object_id("t", "s", "a.md", "00", 0) == "obj_9a64f7f182c92f452bd22a4d1be20d54"
    assert ids.document_id("t", "s", "id:SOP") == "doc_6db3813c57a574e9ba093bb3dc612e81"
    assert ids.document_version_id("doc", "00", "8") == "ver_df71c1ad4d87ce8c23a19fc8ba0e43bc"
    assert ids.parse_key("t", "00", "text", "p") == "par_b310e37193a17b6d2d8b7141fb2058d1"
    assert ids.representation_id("ver", "par") == "rep_70e02443bf8d04c354b8694a8b092301"
    assert ids.element_id(["A"], "paragraph", "text", 0) == "el_048b4fff8eb44a90b3f1"
    assert ids.chunk_id("doc", [("el", 0, 4)], "c") == "chk_f5304bde1a85e05de9244742d8e44828"


def test_the_digest_of_a_record_is_pinned():
    """Stored rows hold these, so another encoding by msgspec needs a migration."""
    record = Statement({"tags": ["점검"], "allow": ["group:hr"], "revision": 1.5}), None
    encoded = '[{"metadata":{"allow":["group:hr"],"revision":1.5,"tags":["점검"]}},null]'
    assert ids.record_digest(record) == ids.text_digest(encoded)


def test_a_new_setting_at_its_default_changes_no_digest():
    class Before(Struct):
        uri: str
        days: float = 30

    class After(Before):
        options: dict = {}  # noqa: RUF012

    assert ids.settings_digest(Before("docs", math.inf)) == ids.settings_digest(After("docs", math.inf))
    assert ids.settings_digest(After("docs")) != ids.settings_digest(After("docs", options={"depth": 1}))
