"""The tools. Each is one declaration: schema, permission, annotations and handler."""
