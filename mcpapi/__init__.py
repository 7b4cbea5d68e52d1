"""The MCP server: tools, resources, prompts and their transport."""
