"""Plumbing: the one way to fail, talk, run a process, download, cache and use git."""
