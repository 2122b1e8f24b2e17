"""Finding series in a download, and turning one into a verified 4-D array."""
