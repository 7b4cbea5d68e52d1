"""The admin's pages. Each module holds one subject's list, detail page, forms and actions."""
