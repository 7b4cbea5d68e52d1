"""A cache of what files hold, by content, so that worktrees and commits share it. It only ever narrows."""
