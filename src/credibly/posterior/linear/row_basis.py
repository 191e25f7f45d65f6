"""A (columns, rank) matrix that is a mix of sparse rows, and is never formed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from credibly.storage.state import stored


@stored("row_basis")
@dataclass(frozen=True)
class RowBasis:
    """rowsᵀ·mix − shift·leanᵀ. Products with it may have a sparse matrix on the left."""

    data: np.ndarray
    indices: np.ndarray
    starts: np.ndarray
    shift: np.ndarray
    lean: np.ndarray
    mix: np.ndarray

    __array_ufunc__ = None  # so that NumPy leaves `array @ basis` to this class

    @classmethod
    def of(cls, rows: Any, lean: np.ndarray, shift: np.ndarray, mix: np.ndarray) -> "RowBasis":
        """(rows − lean·shiftᵀ)ᵀ·mix, of CSR rows."""
        return cls(rows.data, rows.indices, rows.indptr, shift, lean @ mix, mix)

    @cached_property
    def _columns(self) -> Any:
        shape = (len(self.mix), len(self.shift))
        return sparse.csr_array((self.data, self.indices, self.starts), shape).T.tocsr()

    def __matmul__(self, right: np.ndarray) -> np.ndarray:
        return self._columns @ (self.mix @ right) - np.multiply.outer(self.shift, self.lean @ right)

    def __rmatmul__(self, left: Any) -> np.ndarray:
        return left @ self._columns @ self.mix - np.multiply.outer(left @ self.shift, self.lean)
