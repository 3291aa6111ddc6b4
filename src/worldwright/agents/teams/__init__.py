"""Several agents: a learner for each group, frozen players, a shared critic and past opponents."""
