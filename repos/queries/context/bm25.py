"""The factors of Okapi BM25, which scores a document by the sum, over the query's terms, of

    query weight * idf * count / (count + length_norm)

where `count` is the term's frequency in the document. Callers write that sum inline, because it is their inner loop.
"""

import math

# How slowly repeated occurrences of a term stop adding to the score.
_K1 = 1.4
# How strongly a long document is penalized, from 0 to 1.
_B = 0.6


def idf(document_frequency: int, document_count: int) -> float:
    """Returns a term's inverse document frequency, which is higher the fewer documents contain it."""
    return math.log(1 + (document_count - document_frequency + 0.5) / (document_frequency + 0.5))


def length_norm(length: int, average_length: float) -> float:
    """Returns the count at which a term earns half of its highest possible score in a document of this length."""
    return _K1 * (1 - _B + _B * length / max(average_length, 1))
