"""MCP through the SDK's own client, and the two retrievers."""

import asyncio
import json
import os

import pytest

from tests.project import ALARMS, HR_RULE, KP, SALARY, Project


@pytest.fixture(scope="module")
def handbook(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("integrations") / "project")
    project.configure(source=HR_RULE + '[[sources.docs.rules]]\nmatch = "board/**"\nallow = ["group:board"]\n')
    project.write("manuals/alarms.md", ALARMS)
    project.write("hr/salary.md", SALARY)
    project.write("board/merger.md", "# Merger\n\nThe merger is called zirconium too.\n")
    project.sync()
    return project


def test_mcp_searches_and_cites_as_its_fixed_principals(handbook):
    from mcp import Client, StdioServerParameters

    forbidden = handbook.search("merger", "group:board")[0].citation.id
    arguments = ["mcp", "--config", str(handbook.config), "--as", "group:hr"]

    async def talk():
        async with Client(StdioServerParameters(command=KP, args=arguments, env=dict(os.environ))) as client:
            tools = (await client.list_tools()).tools
            assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
                "search": True,
                "open_citation": True,
            }
            found = await client.call_tool("search", {"query": "zirconium", "principals": ["group:board"]})
            hit = found.structured_content["hits"][0]
            assert hit["label"].startswith("hr/salary.md, line")
            assert "merger" not in found.content[0].text
            cited = (await client.call_tool("open_citation", {"citation": hit["citation"]})).structured_content
            assert (cited["text"], cited["label"], cited["standing"]) == (hit["text"], hit["label"], "current")

            narrowed = await client.call_tool("search", {"query": "E204", "paths": ["manuals"], "neighbours": 1})
            assert "coolant" in narrowed.structured_content["hits"][0]["after"][0]
            refused, unknown = [await client.call_tool("open_citation", {"citation": c}) for c in (forbidden, "no")]
            assert refused.is_error
            assert refused.content == unknown.content
            assert "A query needs" in (await client.call_tool("search", {"query": ""})).content[0].text

    asyncio.run(talk())


def test_langchain(handbook):
    from knowledge_pipeline.integrations.langchain import KnowledgeRetriever

    base = handbook.open()
    retriever = KnowledgeRetriever(knowledge_base=base, principals=["group:hr"], mode="keyword")
    (document,) = retriever.invoke("zirconium")
    assert document.metadata["path"] == "hr/salary.md"
    assert base.cite(document.metadata["citation"], ["group:hr"]).text == document.page_content
    assert json.loads(json.dumps(document.metadata))["generation"] == "g000001"
    assert not KnowledgeRetriever(knowledge_base=base, mode="keyword").invoke("zirconium")
    assert (retriever | len).batch(["zirconium", "valve coolant"]) == [1, 2]
    (widened,) = asyncio.run(retriever.ainvoke("E204", neighbours=1))
    assert widened.page_content.index("valve") < widened.page_content.index("coolant")
    with pytest.raises(TypeError, match="principals"):
        retriever.invoke("zirconium", principals=["group:board"])


def test_llamaindex(handbook):
    from llama_index.core.llms import MockLLM
    from llama_index.core.query_engine import RetrieverQueryEngine

    from knowledge_pipeline.integrations.llamaindex import KnowledgeRetriever

    base = handbook.open()
    retriever = KnowledgeRetriever(base, ["group:hr"], mode="keyword")
    (found,) = retriever.retrieve("zirconium")
    (hit,) = handbook.search("zirconium", "group:hr")
    assert (found.text, found.score, found.node.ref_doc_id) == (hit.text, hit.score, hit.document_id)
    assert asyncio.run(retriever.aretrieve("zirconium")) == [found]
    assert not KnowledgeRetriever(base, mode="keyword").retrieve("zirconium")
    assert not KnowledgeRetriever(base, ["group:hr"], mode="keyword", paths=["manuals"]).retrieve("zirconium")
    prompt = str(RetrieverQueryEngine.from_args(retriever, llm=MockLLM()).query("zirconium"))  # it echoes its prompt
    assert hit.text in prompt
    assert hit.citation.label in prompt
    assert hit.chunk_id not in prompt
