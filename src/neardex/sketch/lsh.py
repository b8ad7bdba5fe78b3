"""Band keys: one hash for each band of a signature. Documents that share a key are candidates.

A key is kept in a *posting*, a 64-bit integer whose high 40 bits are the key and whose low 24 bits
are an *offset* that says which document the key belongs to. Sorting postings therefore brings
equal keys together.
"""

from neardex.jit import U32, U64, kernel, u64
from neardex.sketch import sorting

KEY_BITS, OFFSET_BITS = 40, 24
OFFSET_MASK = u64(2**OFFSET_BITS - 1)
KEY_MASK = ~OFFSET_MASK
NO_POSTING = u64(2**64 - 1)
"""Takes the place of each posting of a blank text, which must match nothing."""


def sort_postings(postings: U64) -> U64:
    """Sort postings, leaving out those of blank texts."""
    flat = sorting.sort(postings)
    if len(flat) and flat.item(-1) == 2**64 - 1:
        return flat[: flat.searchsorted(NO_POSTING)]
    return flat


@kernel("uint32[][]", "int64", "uint32[]", "uint64[]", "uint64[][]!", allocates=False)
def hash_bands(
    signatures: U32, band_size: int, blank_signature: U32, offsets: U64, postings: U64
) -> None:
    """Write a row of postings for each signature. Its offset is combined with each key by XOR."""
    highest_key = KEY_MASK - OFFSET_MASK - u64(1)  # The one above it would look like NO_POSTING.
    for document in range(len(signatures)):
        signature = signatures[document]
        same = 0
        while same < len(blank_signature) and signature[same] == blank_signature[same]:
            same += 1
        for band in range(postings.shape[1]):
            state = u64(band + 1) << u64(32)
            for j in range(u64(band * band_size), u64(band * band_size + band_size)):
                state = (state ^ u64(signature[j])) * u64(0xBF58476D1CE4E5B9)
                state ^= state >> u64(29)
            key = min((state * u64(0x94D049BB133111EB)) & KEY_MASK, highest_key)
            posting = key ^ offsets[document]
            postings[document, band] = NO_POSTING if same == len(blank_signature) else posting
