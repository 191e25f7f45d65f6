"""Find the character between a text file's fields.

`csv.Sniffer` is misled by title rows and by decimal commas, which are the cases that matter.
"""

import re
from collections import Counter

from credibly.tables.reading.spaced import is_spaced

_CANDIDATES = "\t;|,"  # the comma is last: it has other uses
_QUOTED = re.compile(r'(?<![^\s,;|])"[^"]*(?:""[^"]*)*"(?![^\s,;|])')
_COMMA_NUMBER = re.compile(r"[-+]?\d[\d.]*(,\d+)?|[-+]?\d{1,3}(,\d{3})+(\.\d+)?|NA")
# No text has it, so each line is one field.
NO_SEPARATOR = "\x1f"


def find_separator(sample: str) -> str:
    """The separator that splits most lines alike, from the earliest line on."""
    lines = [line for line in re.split("[\r\n]+", _QUOTED.sub('"q"', sample)) if line.strip()][:200]
    lines = [line for line in lines if not line.startswith(("#", "```"))] or lines
    found = {}
    for separator in _CANDIDATES:
        counts = [line.count(separator) for line in lines]
        tally = Counter(count for count in counts if count)
        if not tally or (tally.total() == 1 and len(lines) > 2):
            continue
        usual = max(tally, key=lambda count: (tally[count], count))
        # The header is the first line that splits as the one below it does.
        pairs = zip(counts, [*counts[1:], usual], strict=True)
        start = next((i for i, pair in enumerate(pairs) if min(pair) >= usual), len(lines))
        is_common = 2 * tally.total() > len(lines)
        if is_common or 2 * sum(map(bool, counts[start:])) >= len(lines) - start > 0:
            found[separator] = (start, tally[usual])
    if found:
        most = max(alike for _, alike in found.values())
        close = [separator for separator in found if found[separator][1] >= 0.6 * most]
        best = min(close, key=lambda separator: found[separator][0])
        if best != "," or "," in lines[0]:
            return best
        if not is_spaced(lines) and not all(_COMMA_NUMBER.fullmatch(x.strip()) for x in lines[1:]):
            return best if 2 * found[best][1] >= len(lines) - found[best][0] > 1 else NO_SEPARATOR
    return " " if is_spaced(lines) else NO_SEPARATOR
