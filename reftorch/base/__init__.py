"""Rules that need no array: dtypes, promotion, shapes, layouts and errors."""
