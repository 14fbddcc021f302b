"""Ranking by a trained model over features of the query, the products and the earlier stages."""
