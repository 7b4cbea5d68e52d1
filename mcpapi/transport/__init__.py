"""HTTP and the MCP SDK: authenticates each request and hands it to a handler."""
