"""Builds that the user's own index lacks: where they are, and what is known of them unread."""
