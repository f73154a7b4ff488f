import unicodedata

import pytest

from knowledge_pipeline.model.errors import UsageError
from knowledge_pipeline.settings import load_settings, matches


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": 'exlude = ["a"]'}, r"'exlude' in \[sources.docs\]. Did you mean 'exclude'"),
        ({"source": '[[sources.docs.rules]]\nmatch = "a"\nalow = []'}, "Did you mean 'allow'"),
        ({"source": 'deny = "user:kim"'}, r'write deny = \["user:kim"\]'),
        ({"more": '[sources.b]\ncollection = "main"\nuri = "b"'}, "Say who may read it"),
        ({"more": '[sources.b]\ncollection = "mian"\nuri = "b"\nallow = []'}, "Did you mean 'main'"),
        ({"more": "[chunking]\nmax_tokens = 1"}, "max_tokens"),
        ({"uri": ".knowledge"}, "the store is the folder"),
        ({"uri": "C:\\Users"}, "single quotes"),
        ({"more": '[sources.docs.rules]\nmatch = "a"'}, "double brackets"),
        ({"more": "oops"}, "line"),
    ],
)
def test_mistakes_are_named(project, change, message):
    project.configure(**change)
    with pytest.raises(UsageError, match=message):
        load_settings(project.config)


@pytest.mark.parametrize("pattern", ["hr/**", "hr", "/hr/", "./HR/*", "hr\\**", "**/pay.md"])
def test_the_usual_ways_to_name_a_folder_all_cover_it(pattern):
    assert matches("hr/2027/pay.md", [pattern])
    assert not matches("hrm/wages.md", [pattern])


@pytest.mark.parametrize("name", [unicodedata.normalize("NFD", "문서"), "~old"])
def test_a_folder_is_found_under_its_name_on_disk(project, name):
    (project.root / name).mkdir()
    project.configure(uri=name)
    settings = load_settings(project.config)
    assert settings.resolve(settings.sources["docs"].uri).is_dir()


def test_endless_braces_are_refused():
    with pytest.raises(UsageError, match="too many names"):
        matches("a.md", ["scan-{1..99999}.pdf"])


def test_brackets_in_a_folder_name_match_themselves():
    assert matches("[인사] 급여/a.md", ["[인사] 급여/**"])
