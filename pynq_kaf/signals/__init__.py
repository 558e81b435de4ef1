"""Signals and their predictions, whichever filter made them: reading, scores and a linear baseline."""
