"""Where speed could fall away: a first call, shapes that keep changing, and many callers."""
