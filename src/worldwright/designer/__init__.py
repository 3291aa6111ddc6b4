"""The page behind `worldwright design`, and the loopback server that it talks to."""
