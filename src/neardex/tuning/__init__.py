"""Advising settings from a sample of the user's data, for `neardex tune`.

`sample` draws the sample, `advice` chooses settings for it, and `thresholds` shows what `dedup`
would drop from it with those settings.
"""
