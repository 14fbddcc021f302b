"""The tuned CPU path: BERT-family models compiled once to int8, then run without torch."""
