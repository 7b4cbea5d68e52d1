"""One module for each subject: its list, its page and its actions."""
