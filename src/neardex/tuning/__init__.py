"""Advising settings for `neardex tune`: `sample` draws a sample, and `advice` tries them on it."""
