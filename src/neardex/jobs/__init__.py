"""The one deduplication job behind the command, `neardex.dedup`, `frames` and Dask.

`dedup` has its steps. It opens its input through `stretches`, searches what it was given as
`against` through `reference`, and checks every drop by the rules in `confirm`.
"""
