"""Reports of records: their statistics, their tables and their plots."""
