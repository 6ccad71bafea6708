"""The host process and its forks, in which learners run. They never hold a world."""
