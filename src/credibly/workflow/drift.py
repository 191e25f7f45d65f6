"""Whether a file, as a whole, is unlike the rows that a model was fitted on."""

from collections import Counter

import numpy as np

from credibly.matrices import as_dense
from credibly.tables.columns import CategoryColumn, NumberColumn, UnusedColumn
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.words import listed

FEWEST_ROWS = 10
SURE = 4.5  # standard errors
SHIFT, STRETCH = 0.75, 2.0  # in training sds; and the ratio of the sds
MANY = 0.15  # of the rows: new levels, or more gaps than before
MOST_NAMED = 4
BLOCK = 2000  # rows that are made dense at a time
OTHER_UNIT = 1.5  # the ratio of the sds from which a change of unit is suggested


class DriftCheck:
    """It is shown the file a chunk at a time, and keeps only sums."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding, self.rows = encoding, 0
        self.missing, self.new = Counter[str](), Counter[str]()
        self.sums = np.zeros((2, len(encoding.profile.names) if encoding.profile else 0))

    def add(self, rows: Encoded) -> None:
        self.rows += len(rows)
        for unknown in rows.unknowns:
            new = 0 if unknown.new is None else int(unknown.new.sum())
            self.new[unknown.source] += new
            self.missing[unknown.source] += int(unknown.rows.sum()) - new
        for column, codes in zip(self.encoding.groups, rows.new_groups, strict=True):
            self.new[column.name] += int((codes >= 0).sum())
        for place, feature in enumerate(self.encoding.features):
            if feature.role == "missing":
                self.missing[feature.source] += int(rows.values[:, [place]].sum())
        if profile := self.encoding.profile:
            values = rows.values[:, profile.places(self.encoding.features)]
            for start in range(0, len(rows), BLOCK):
                deviations = as_dense(values[start : start + BLOCK]) - profile.mean
                self.sums += [deviations.sum(axis=0), (deviations**2).sum(axis=0)]

    def sentences(self) -> list[str]:
        if self.rows < FEWEST_ROWS:
            return []
        changes = self._moved()[:MOST_NAMED]
        if new := [name for name, count in self.new.items() if count > max(MANY * self.rows, 2)]:
            changes.append(f"there are many new levels in {listed(new, MOST_NAMED)}")
        if gaps := self._gaps():
            changes.append(f"there are many more gaps in {listed(gaps, MOST_NAMED)}")
        if not changes:
            return []
        return [
            f"These rows have drifted from those of the fit: {'; '.join(changes)}. Check their "
            "source and units. If they are right, fit on rows like them."
        ]

    def _gaps(self) -> list[str]:
        names = []
        for column in (c for c in self.encoding.columns if not isinstance(c, UnusedColumn)):
            seen = column.counts.sum() if isinstance(column, CategoryColumn) else column.weight
            before = column.missing / max(seen + column.missing, 1)
            error = (before * (1 - before) * (1 / self.rows + 1 / max(seen, 1))) ** 0.5
            if self.missing[column.name] / self.rows - before > max(MANY, SURE * error):
                names.append(column.name)
        return names

    def _moved(self) -> list[str]:
        """Dates are left out, since later ones are what a model is for."""
        if not (profile := self.encoding.profile):
            return []
        sizes, places = {}, {name: j for j, name in enumerate(profile.names)}
        for column in self.encoding.columns:
            count = self.rows - self.missing[column.name]
            if not isinstance(column, NumberColumn) or column.kind == "date" or count < FEWEST_ROWS:
                continue
            if (j := places.get(column.name)) is None or not (sd := profile.sd[j]):
                continue
            # Missing cells stand at the fill, and are taken out again.
            filled = self.missing[column.name] * (column.fill - profile.mean[j]) ** np.array([1, 2])
            shift, square = (self.sums[:, j] - filled) / count
            mean, ratio = profile.mean[j] + shift, max(square - shift**2, 0) ** 0.5 / sd
            error = (1 / count + 1 / profile.rows) ** 0.5
            stretch = abs(np.log(ratio)) if ratio else 0.0
            is_stretched = stretch > max(np.log(STRETCH), 2 * SURE * error)
            if abs(shift) > max(SHIFT, SURE * error) * sd or is_stretched:
                text = f"{column.name!r} averages {mean:.3g}, not {profile.mean[j]:.3g}"
                if stretch > np.log(OTHER_UNIT):
                    text += f", and is {ratio:.2g} times as spread, as if in another unit"
                sizes[text] = abs(shift) / sd + is_stretched
        return sorted(sizes, key=lambda text: -sizes[text])
