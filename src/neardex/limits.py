"""The largest inputs that neardex takes."""

MAX_TEXT_BYTES = 64 * 2**20
MAX_ID_BYTES = 2_000  # A PostgreSQL b-tree entry holds about 2,700.
MAX_METADATA_BYTES = 2**20
MAX_METADATA_DEPTH = 64
MAX_NUM_HASHES = 4_096
MAX_K = 1_000
LATEST_SCHEME = 2  # The newest version of the tokenizer and the hash functions.
SEEDS = -(2**63), 2**64 - 1
