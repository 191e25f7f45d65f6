"""Notes and warnings, gathered while a file is read."""

from credibly.words import listed


class Remarks:
    """Collects sentences, each topic once, so that a file read in chunks does not repeat itself."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._notes: list[str] = []
        self._warnings: list[str] = []
        self._by_column: dict[tuple[str, bool], list[str]] = {}

    def note(self, sentence: str, topic: str | None = None) -> None:
        if self._is_new(topic or sentence):
            self._notes.append(sentence)

    def warn(self, sentence: str, topic: str | None = None) -> None:
        if self._is_new(topic or sentence):
            self._warnings.append(sentence)

    def about(self, column: str, sentence: str, *, warn: bool = False) -> None:
        """Add `column` to those that stand for "{columns}" in a sentence they share."""
        if self._is_new(f"{column}\0{sentence}"):
            self._by_column.setdefault((sentence, warn), []).append(column)

    def take(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The notes and the warnings since the last call."""
        for (sentence, warn), columns in self._by_column.items():
            target = self._warnings if warn else self._notes
            target.append(sentence.replace("{columns}", listed(columns)))
        taken = tuple(self._notes), tuple(self._warnings)
        self._notes, self._warnings, self._by_column = [], [], {}
        return taken

    def _is_new(self, topic: str) -> bool:
        new = topic not in self._seen
        self._seen.add(topic)
        return new
