"""Every patch of a library and every override of a private method, each with its reason."""
