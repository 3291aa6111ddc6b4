"""Runs with several agents: who plays each group, the settings that follow from the task, and the results."""
