#!/bin/sh
# Removes a test set's overlap from sharded training data, and nothing else.
# Each shard gets a clean copy under the same name, and the test set is only read. Each removed
# record is printed as a line of JSON, in which "against" says where the test set has its match.
#
#   sh examples/remove_test_overlap.sh examples/corpus/shards examples/corpus/benchmark.jsonl clean
set -eu
usage="Give the folder of shards, the test set, and a folder for the clean shards."
shards=${1:?$usage} test_set=${2:?$usage} clean=${3:?$usage}

# A question inside a long page has a similarity near zero, so measure how much of it is contained.
neardex dedup "$shards" -o "$clean/" --against "$test_set" --against-only \
  --measure containment --dropped -
