"""Advising settings from a sample of the user's data, for `neardex tune`.

`sample` draws the sample, and `analysis` takes it through three steps: `boilerplate` decides
whether to ignore shared text, `advice` chooses the shingles, and `thresholds` shows what `dedup`
would then drop. `learn` finds the shared text, for `--ignore-common` too.
"""
