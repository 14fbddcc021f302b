"""The ways of asking a language model about the top of a ranking. `llm_rerank` is the stage."""
