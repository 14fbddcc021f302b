"""The LLM stage, and its ways of asking a language model about the top of a ranking."""
