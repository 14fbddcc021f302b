"""Language models behind one small protocol. `client.Llm` is the way in."""
