"""A run's charts, GIF and page."""
