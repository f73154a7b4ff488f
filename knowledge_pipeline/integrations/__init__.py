"""Search for other tools: MCP, LangChain and LlamaIndex."""
