"""The dynamic tables of an ELF file: strings, symbols and symbol versions, read in bulk."""

import struct
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from wheelbuilder.elf.image import Image, Segment, locate
from wheelbuilder.elf.info import Damaged, Need

DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_GNU_HASH = 4, 5, 6, 10, 0x6FFFFEF5
DT_VERSYM, DT_VERDEF, DT_VERNEED = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
SHT_DYNSYM, STB_WEAK = 11, 2
MAX_NAME_BYTES = 1 << 16
MAX_VERSIONS = 10_000
EXPORT_KINDS = {
    "python": (b"PyInit_", b"PyModExport_"),
    "llvm": (b"_ZN4llvm", b"_ZNK4llvm", b"LLVM"),
    "hsa": (b"hsa_init\0",),
    "hip": (b"hipInit\0",),
}
_ANY_KIND = tuple(prefix for prefixes in EXPORT_KINDS.values() for prefix in prefixes)


@dataclass(frozen=True)
class Tables:
    """The tables that a dynamic section points to, by the last value of each tag."""

    image: Image
    loads: list[Segment]
    tags: dict[int, int]

    @cached_property
    def _strings(self) -> bytes:
        offset, room = self._place(DT_STRTAB, "string table")
        return self.image.read(offset, min(room, self.tags.get(DT_STRSZ, 0)), "string table")

    def string(self, offset: int) -> str:
        """A name from the string table."""
        end = self._strings.find(b"\0", offset, offset + MAX_NAME_BYTES) if offset < 1 << 32 else -1
        if end < 0:
            raise Damaged("a name lies outside its string table")
        return sys.intern(self._strings[offset:end].decode(errors="backslashreplace"))

    def defined_versions(self) -> tuple[str, ...]:
        """The symbol versions that it provides."""
        block = self._block(DT_VERDEF, "version definitions")
        return tuple(
            self.string(self._row("I", block, at + aux)[0])
            for at, (aux, _) in self._chain("12xII", block, 0)
        )

    def symbols(self) -> tuple[tuple[Need, ...], tuple[str, ...], dict[str, int]]:
        """The versions that it needs, its imports, and its exports counted by kind."""
        wanted = self._needed_versions()
        users: dict[int, list[str]] = {index: [] for index in wanted}
        imports: list[str] = []
        exports: Counter[str] = Counter()
        budget = 4 * len(self._strings) + MAX_NAME_BYTES
        for (name, kind, section), (version,) in self._symbol_rows():
            if (index := version & 0x7FFF) in users or (name and not section):
                users.get(index, []).append(imported := self.string(name))
                imports += [imported] * (kind >> 4 != STB_WEAK)
                # Names may share their tails, but not so as to make a small file cost gigabytes.
                if (budget := budget - len(imported)) < 0:
                    raise Damaged("its symbol names overlap far more than a linker's do")
            elif self._strings.startswith(_ANY_KIND, name):
                exports[self._kind(name)] += 1
        needs = tuple(Need(*wanted[index], tuple(sorted(users[index]))) for index in wanted)
        return needs, tuple(imports), dict(exports)

    def _kind(self, name: int) -> str:
        return next(
            k for k, starts in EXPORT_KINDS.items() if self._strings.startswith(starts, name)
        )

    def _symbol_rows(self) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        count = self._count() if DT_SYMTAB in self.tags else 0
        if not count:
            return iter(())
        fields = "IBxH16x" if self.image.bits == 64 else "I8xBxH"
        rows = self.image.rows(fields, self._place(DT_SYMTAB, "symbols")[0], count, "symbol table")
        if DT_VERSYM not in self.tags:
            return ((row, (0,)) for row in rows)
        offset = self._place(DT_VERSYM, "version table")[0]
        return zip(rows, self.image.rows("H", offset, count, "version table"), strict=True)

    def _needed_versions(self) -> dict[int, tuple[str, str]]:
        block = self._block(DT_VERNEED, "version needs")
        wanted = {}
        for at, (library, aux, _) in self._chain("4xIII", block, 0):
            for _, (index, name, _) in self._chain("6xHII", block, at + aux):
                if index & 0x7FFF in wanted:
                    raise Damaged("two needed versions share an index")
                wanted[index & 0x7FFF] = (self.string(library), self.string(name))
        return wanted

    def _count(self) -> int:
        """How many dynamic symbols there are, which only the hash tables say."""
        if DT_GNU_HASH in self.tags and (count := self._count_by_gnu_hash()):
            return count
        if DT_HASH in self.tags:
            return next(self.image.rows("4xI", self._place(DT_HASH, "hash")[0], 1, "hash table"))[0]
        # A GNU hash table of no exports says nothing about the imports.
        _, _, _, _, offset, _, _, count = self.image.header()
        sections = self.image.rows("4xINNNN8xNN", offset, count if offset else 0, "section table")
        return next((s[4] // s[6] for s in sections if s[0] == SHT_DYNSYM and s[6]), 0)

    def _count_by_gnu_hash(self) -> int:
        offset, room = self._place(DT_GNU_HASH, "hash table")
        buckets, first, blooms = next(self.image.rows("III4x", offset, 1, "hash table"))
        at = offset + 16 + blooms * self.image.bits // 8
        last = max(self.image.rows("I", at, buckets, "hash table"), default=(0,))[0]
        if not last or last < first:
            return 0
        at += 4 * (buckets + last - first)
        chain = self.image.rows(
            "I", at, max(0, min(offset + room - at, 1 << 18)) // 4, "hash table"
        )
        for step, (value,) in enumerate(chain, 1):
            if value & 1:
                return last + step
        raise Damaged("its hash table has no end")

    def _place(self, tag: int, what: str) -> tuple[int, int]:
        if tag not in self.tags:
            raise Damaged(f"its dynamic section names no {what}")
        return locate(self.loads, self.tags[tag], what)

    def _block(self, tag: int, what: str) -> bytes:
        if tag not in self.tags:
            return b""
        offset, room = self._place(tag, what)
        return self.image.read(offset, min(room, 1 << 18), what)

    def _row(self, fields: str, block: bytes, at: int) -> tuple[int, ...]:
        try:
            return self.image.layout(fields).unpack_from(block, at)
        except struct.error as error:
            raise Damaged("its symbol version records run out of their table") from error

    def _chain(self, fields: str, block: bytes, at: int) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Linked records, whose last field is the distance to the next."""
        for _ in range(MAX_VERSIONS if block else 0):
            yield at, (row := self._row(fields, block, at))
            if not row[-1]:
                return
            at += row[-1]
