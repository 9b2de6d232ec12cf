"""Show the cache, shrink it, or export its downloads as a mirror.

examples:
  wheelbuilder cache info
  wheelbuilder cache prune --max-size 5GB
  wheelbuilder cache prune --older-than 30d --dry-run
  wheelbuilder cache export mirror --pins torch-2.9 --python 3.12
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.base.console import to_stderr
from wheelbuilder.cli.common import Args, Parser, Printout, lines


def configure(parser: Parser) -> None:
    """Declare the command."""
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    parser.subcommand(actions, "info", _info)
    prune = parser.subcommand(actions, "prune", _prune)
    prune.add_argument("--max-size", metavar="SIZE", help="what may stay, such as 5GB")
    prune.add_argument("--older-than", metavar="AGE", help="time since the last use, such as 30d")
    prune.add_switch("--dry-run", "only say what would go")
    export = parser.subcommand(actions, "export", _export)
    export.add_argument("folder", metavar="DIR", help="the folder to fill")
    export.add_list("--pins", "P", "fetch all that this set needs (default: what is cached)")
    export.add_list("--python", "3.N", "default: each Python of the pin set")


def _info(_: Args) -> Printout:
    """Print the cache's folder, and its size by kind."""
    result = api.cache_info(progress=to_stderr)
    rows = [["kind", "items", "size", "last used"]]
    for kind, about in result.to_json()["kinds"].items():
        day = about["last_used"].partition("T")[0]
        rows.append([kind, str(about["items"]), text.size(about["size"]), day])
    total = f"{text.size(result.size)} in {result.root}"
    return Printout(result, lines(text.table(rows) if result.items else "", total))


def _prune(args: Args) -> Printout:
    """Remove what was used longest ago. What a running command uses stays."""
    result = api.cache_prune(
        max_size=args.max_size, older_than=args.older_than, dry_run=args.dry_run, progress=to_stderr
    )
    verb = "removed" if result.applied else "would remove"
    freed = text.size(sum(item.size for item in result.removed))
    count = text.plural(len(result.removed), "item")
    parts = [f"{verb} {count} ({freed}), leaving {text.size(result.size)}"]
    if result.in_use:
        parts.append(f"kept {text.plural(len(result.in_use), 'item')} that running commands use")
    return Printout(result, lines(*parts))


def _export(args: Args) -> Printout:
    """Copy hash-checked downloads into a flat folder, for WHEELBUILDER_MIRRORS."""
    result = api.cache_export(args.folder, pins=args.pins, pythons=args.python, progress=to_stderr)
    size = text.size(sum(file.size for file in result.files))
    return Printout(result, f"{text.plural(len(result.files), 'file')} ({size}) in {result.folder}")
