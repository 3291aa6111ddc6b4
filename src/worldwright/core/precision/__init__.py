"""Finding the numbers that 32 bits cannot hold, so that they are refused before they spoil a result."""
