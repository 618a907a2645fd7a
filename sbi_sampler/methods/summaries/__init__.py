"""Choose the summaries that a learner sees."""
