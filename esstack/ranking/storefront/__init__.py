"""What a shop's search page shows beside the ranking."""
