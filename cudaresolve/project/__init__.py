"""What a whole repository needs: from its files, its instructions, its imports and its date."""
