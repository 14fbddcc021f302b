"""Labels from language models, and how far they agree with people."""
