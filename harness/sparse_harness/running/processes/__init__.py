"""What all the processes share: their messages, and the calls that differ between operating systems."""
