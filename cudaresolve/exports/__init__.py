"""Which modules and names a release has, and which ones a piece of code uses. Nothing is run."""
