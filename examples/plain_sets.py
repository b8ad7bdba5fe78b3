"""Sets that are not text: shopping baskets, and the API calls that programs make.

A list or set of tokens is used as given, and with k=1 each token is a shingle, so order is ignored.
"""

from neardex import Index

BASKETS = {
    "order-1": {"oat milk", "coffee", "rye bread", "butter", "eggs"},
    "order-2": {"eggs", "butter", "rye bread", "coffee", "oat milk", "honey"},
    "order-3": {"rice", "limes", "coconut milk", "ginger", "eggs"},
    "order-4": {"rice", "limes", "coconut milk", "ginger", "tofu"},
    "order-5": {"light bulbs", "batteries", "coffee"},
}
PROGRAMS = {
    "backup": ["open", "read", "deflate", "write", "fsync", "rename", "close"],
    "server": ["socket", "bind", "listen", "accept", "read", "write", "close"],
}
UNKNOWN = ["socket", "bind", "listen", "accept", "fork", "read", "read", "write", "close"]


def main():
    with Index(":memory:", k=1, threshold=0.6, store_text=True) as baskets:
        baskets.add_many(BASKETS.items())
        for a, b, similarity in baskets.pairs(exact=True):
            print(f"{a} and {b}: {similarity:.3f}")

    with Index(":memory:", k=1, store_text=True) as programs:
        programs.add_many(PROGRAMS.items())
        for match in programs.query(UNKNOWN, exact=True):
            print(f"the unknown program is like {match.id}: {match.similarity:.3f}")


if __name__ == "__main__":
    main()
