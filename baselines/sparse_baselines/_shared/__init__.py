"""What several learners share. It is private: no name here is a promise."""
