"""The static site: plain files that work from disk, and under any path of a server."""
