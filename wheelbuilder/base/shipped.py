"""Find the folders that ship inside the package, and lie beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent


def folder(name: str) -> Path:
    """The `pins`, `docker` or `.github` folder."""
    packaged = _PACKAGE / "_shipped" / name
    return packaged if packaged.is_dir() else _PACKAGE.parent / name


def is_installed(path: Path) -> bool:
    """Whether a file is inside the package, where an edit would be lost at the next upgrade."""
    return path.resolve().is_relative_to(_PACKAGE)
