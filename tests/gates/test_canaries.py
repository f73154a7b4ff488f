from knowledge_pipeline.engines.embedded.index import EmbeddedIndex
from tests.project import HR_RULE


def test_canaries_ask_for_other_documents_in_each_release(project, monkeypatch):
    project.configure(source=HR_RULE)
    for n in range(30):
        project.write(f"hr/{n}.md", f"Salary band {n}.")
    project.sync()
    asked, keyword = set(), EmbeddedIndex.keyword

    def noting(index, query, filter, k):
        if k == 1:  # a canary needs only to know whether there is a hit
            asked.add(query)
        return keyword(index, query, filter, k)

    monkeypatch.setattr(EmbeddedIndex, "keyword", noting)
    for word in ("thirty", "forty"):
        project.write("travel.md", f"Receipts are repaid within {word} days.")
        assert project.sync(full=True).collections["main"].published
    assert 12 < len(asked) <= 24
