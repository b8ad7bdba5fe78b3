"""Long trials of crashes, contention and damage. The tests run short ones."""
