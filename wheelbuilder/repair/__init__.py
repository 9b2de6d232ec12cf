"""Rewrite anybody's Linux wheel so that it loads: rename, retag, strip, bundle and relink."""

from wheelbuilder.repair.plan import Request, edit_for

__all__ = ["Request", "edit_for"]
