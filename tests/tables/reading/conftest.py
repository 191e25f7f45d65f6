import itertools

import pytest

from credibly.tables.reading import ReadOptions, read


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a new file, and give its path."""
    numbers = itertools.count()

    def save(content, suffix=".csv"):
        path = tmp_path / f"table{next(numbers)}{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def load(saved):
    """Read text or bytes as a file."""

    def load(content, like=None, verbatim=(), **options):
        return read(saved(content), ReadOptions(**options), like=like, verbatim=verbatim)

    return load


@pytest.fixture
def column(load):
    """Read cells as column x of a small file: its values, with None for missing, and the table."""

    def column(cells, separator=",", **options):
        lines = [f"n{separator}x"] + [f'{n}{separator}"{cell}"' for n, cell in enumerate(cells)]
        table = load("\n".join(lines), **options)
        values = table.frame["x"]
        return values.astype(object).where(values.notna(), None).tolist(), table

    return column
