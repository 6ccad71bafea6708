"""What a learner is given and returns, and what stands behind that: the budget and the history."""
