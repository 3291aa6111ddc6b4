"""Task families: one compiled scene, and tasks that are only data."""
