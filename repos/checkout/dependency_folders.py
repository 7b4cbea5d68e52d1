"""The folders into which package managers install libraries."""

DEPENDENCY_FOLDERS = frozenset({"node_modules", "bower_components", "__pypackages__", ".tox", ".nox", ".yarn", "Pods"})
