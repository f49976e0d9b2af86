"""A text file, perhaps gzipped, as a stream; and the limits on what any table may hold."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import charset_normalizer

MOST_COLUMNS, LONGEST_CELL, LONGEST_LINE = 50_000, 100_000, 2**22
WHOLE_BYTES = 4 * 10**9  # of a table that is read at once
PACKING, FREELY_PACKED = 200, 10**8  # a file may unpack to so many times its size, or to this
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
STANDARD_INPUT = "standard input"  # the name of the file that holds it
NOT_TEXT = "not a text table in UTF-8, UTF-16 or cp1252; save it as CSV, or give --encoding"


class TextFile(NamedTuple):
    path: Path
    encoding: str
    has_quotes: bool

    @classmethod
    def of(cls, path: Path, encoding: str | None, whole: bool) -> "TextFile":
        """One pass checks the limits, and finds the first block that is not plain ASCII."""
        size, sample, quotes, zeros, packed = 0, b"", False, False, path.stat().st_size
        with _unpacked(path) as stream:
            limit_size(packed, packed, whole)
            while block := stream.read(LONGEST_LINE):
                limit_size(size := size + len(block), packed, whole)
                end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
                if len(block) == LONGEST_LINE and not end:
                    raise ValueError(f"a line is longer than the limit, {LONGEST_LINE:,} bytes")
                if not sample and not block.isascii():
                    sample = block if len(block) < LONGEST_LINE else block[: end // 2 * 2]
                quotes, zeros = quotes or b'"' in block, zeros or b"\0" in block
        if sample and not encoding:
            # By preference, not by likelihood: odd but valid UTF-8 can look likelier as cp1252.
            matches = charset_normalizer.from_bytes(sample, threshold=99, cp_isolation=ENCODINGS)
            if not matches:
                raise ValueError(NOT_TEXT)
            encoding = min((match.encoding for match in matches), key=ENCODINGS.index)
        name = codecs.lookup(encoding or "utf-8").name
        if zeros and not name.startswith(("utf-16", "utf-32")):
            raise ValueError(NOT_TEXT)
        return cls(path, "utf-8-sig" if name == "utf-8" else name, quotes)

    def open(self) -> IO[str]:
        return io.TextIOWrapper(_unpacked(self.path), self.encoding)


def begins_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(signature)) == signature


def part_rows(cells: int | None, width: int) -> int:
    """Each column of a part has a fixed cost, so the parts of a wide table hold more cells."""
    return max(cells // width, min(cells // 40, 80 * cells // width)) + 20 if cells else 2**62


def limit_size(unpacked: float, packed: int, whole: bool) -> None:
    if unpacked > max(FREELY_PACKED, PACKING * packed):
        raise ValueError(f"it unpacks to over {PACKING} times its size, the limit; unpack it first")
    if whole and unpacked > WHOLE_BYTES:
        raise ValueError(
            f"it holds over {WHOLE_BYTES / 1e9:g} GB, the limit; split it, and use --scheduler"
        )


def limit_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise ValueError(f"it has {count:,} columns, and the limit is {MOST_COLUMNS:,}")


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    name = STANDARD_INPUT if path.name == STANDARD_INPUT else path
    try:
        yield
    except UnicodeError as error:
        raise ValueError(f"{name}: {error}; give the right --encoding") from error
    except (ValueError, LookupError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{name}: {error}") from error


def _unpacked(path: Path) -> Any:
    return gzip.open(path) if begins_with(path, b"\x1f\x8b") else path.open("rb")
