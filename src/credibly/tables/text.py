"""Free text as hashed words (Weinberger et al. 2009), which need no vocabulary."""

import re
import zlib

import numpy as np
import pandas as pd
from scipy import sparse

from credibly.tables.cells import as_levels

BUCKETS = 2**14  # so few that many words share each
MOST_LETTERS = 20_000  # that are read of a cell
# Chinese and Japanese are written without spaces, so each character counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+")


def hashed_words(cells: pd.Series, name: str) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """For each cell: 1 + log(count) in each bucket, scaled to length 1; its number of words; and a
    hash of them all. A missing cell has no words."""
    codes, texts = as_levels(cells, name)
    each = [_WORD.findall(text[:MOST_LETTERS].casefold()) for text in (*texts, "")]
    lengths = np.array(list(map(len, each)))
    hashes = np.array([zlib.crc32(word.encode()) for words in each for word in words], np.int64)
    text_of_word = np.repeat(np.arange(len(each)), lengths)
    places = text_of_word, hashes % BUCKETS
    counts = sparse.csr_array((np.ones(len(hashes)), places), (len(each), BUCKETS))
    counts.data = 1 + np.log(counts.data)
    counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1)), np.diff(counts.indptr))
    whole = np.bincount(text_of_word, hashes // BUCKETS, len(each)).astype(np.int64)
    return counts[codes], lengths[codes], whole[codes]
