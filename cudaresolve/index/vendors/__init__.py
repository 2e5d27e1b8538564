"""The makers' own indexes, for builds that the user's index lacks."""
