"""A search ranking stack over Elasticsearch."""
