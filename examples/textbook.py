"""MinHash and LSH step by step: shingles, sets, a signature matrix, bands, and candidates."""

from collections import defaultdict
from itertools import combinations

from neardex import Banding, estimate_jaccard, jaccard, minhash_signature, shingles, tokenize

TEXTS = {
    "A": "The night ferry leaves the east quay at ten sharp",
    "B": "The night ferry leaves the east quay at ten",
    "C": "Otters fish below the weir at ten",
}
K = 2
BANDS, ROWS = 4, 3


def print_matrix(rows):
    print(" " * 14, *(f"{name:>10}" for name in TEXTS))
    for label, values in rows:
        print(f"{label:>14}", *(f"{value:>10}" for value in values))


def main():
    tokens = {name: tokenize(text) for name, text in TEXTS.items()}
    sets = {name: set(shingles(words, K)) for name, words in tokens.items()}
    print(f"1. Each text is a set of {K}-word shingles: a column of the characteristic matrix.")
    print_matrix(
        (" ".join(shingle), [int(shingle in each) for each in sets.values()])
        for shingle in sorted(set().union(*sets.values()))
    )

    signatures = {name: minhash_signature(words, BANDS * ROWS, K) for name, words in tokens.items()}
    print("\n2. Each hash function keeps its least value in a set: a row of the signature matrix.")
    rows = zip(*signatures.values(), strict=True)
    print_matrix((f"hash {number}", row) for number, row in enumerate(rows, 1))

    print("\n3. Two columns agree in a row with a chance equal to their Jaccard similarity.")
    for a, b in combinations(TEXTS, 2):
        estimate = estimate_jaccard(signatures[a], signatures[b])
        print(f"{a} and {b}: exact {jaccard(sets[a], sets[b]):.2f}, estimated {estimate:.2f}")

    print(f"\n4. Cut into {BANDS} bands of {ROWS} rows, columns that share a band are candidates.")
    candidates = set()
    for band in range(BANDS):
        buckets = defaultdict(list)
        for name, signature in signatures.items():
            buckets[tuple(signature[band * ROWS : (band + 1) * ROWS])].append(name)
        print(f"band {band + 1}:", " | ".join(" ".join(names) for names in buckets.values()))
        candidates.update(pair for names in buckets.values() for pair in combinations(names, 2))
    print("candidates:", ", ".join(f"{a} and {b}" for a, b in sorted(candidates)))

    print("\n5. With b bands of r rows, a pair at s is a candidate with chance 1 - (1 - s^r)^b.")
    for similarity in (0.2, 0.5, 0.8):
        print(f"20 bands of 5 rows at {similarity}: {Banding(20, 5).chance(similarity):.4f}")


if __name__ == "__main__":
    main()
