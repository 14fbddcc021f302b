"""Learning from visits what a shopper's recent products say about the next one."""
