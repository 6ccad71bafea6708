"""What the tables of a report say, and the formats in which they are written."""
